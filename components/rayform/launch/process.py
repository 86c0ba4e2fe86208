"""The life of a process that a command resource runs."""

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from rayform.core.errors import LaunchError
from rayform.node.paths import PHASE
from rayform.node.quick_exit import skip_the_last_collection


def say(message: str) -> None:
    """Prints progress to standard error. Standard output is the command's result, which Pulumi saves."""
    print(message, file=sys.stderr, flush=True)


def say_phases(lines: Iterable[str]) -> Iterator[str]:
    """Shows the lines that report a phase, and yields the others."""
    for line in lines:
        if PHASE in line:
            say(line.partition(PHASE)[2].strip())
        else:
            yield line


def set_up_failure(output: str) -> str | None:
    """Finds the reason that a node's set-up scripts gave last."""
    found = re.findall(r"^RAYFORM-FAILURE (\S+) (.*?)\s*$", output, re.MULTILINE)
    return "group {}: {}".format(*found[-1]) if found else None


def run_step(step: Callable[[str, str], str | None]) -> None:
    """Runs the step that the command line names.

    `step` takes its name and standard input, and returns what Pulumi saves as the command's output.
    """
    skip_the_last_collection()
    threading.Thread(target=_exit_when_orphaned, args=[os.getppid()], daemon=True).start()
    try:
        print(step(sys.argv[1], sys.stdin.read()) or "", end="")
    except LaunchError as error:
        sys.exit(f"rayform: {error}")


def _exit_when_orphaned(parent: int) -> None:
    """Ends this process once Pulumi has been killed. A launch that went on could race the user's next destroy."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)

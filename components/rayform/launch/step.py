"""The life of a process that a command resource runs."""

import os
import sys
import threading
import time
from collections.abc import Callable

from rayform.launch.errors import LaunchError


def run_step(step: Callable[[str, str], str | None]) -> None:
    """`step` takes its name and standard input, and returns what Pulumi saves as the command's output."""
    threading.Thread(target=_exit_when_orphaned, args=[os.getppid()], daemon=True).start()
    try:
        print(step(sys.argv[1], sys.stdin.read()) or "", end="")
    except LaunchError as error:
        sys.exit(f"rayform: {error}")


def _exit_when_orphaned(parent: int) -> None:
    """Once Pulumi has been killed, a launch that went on could race the user's next destroy."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)

"""Runs Ray's code in a child process, with a time limit and a log."""

import re
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import datetime

from rayform.launch.fleet import Fleet
from rayform.launch.process import say_phases
from rayform.launch.ray_adapter.ssh_probe import SshProbe
from rayform.launch.workspace import Workspace

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_PYTHON_FRAMES = re.compile(r'^Traceback \(most recent call last\):\n|^  File ".*\n(    .*\n)*', re.MULTILINE)
_NOISE = re.compile(r"Shared connection to|Permanently added|Connection to \S+ closed|^\s*$")


@dataclass(frozen=True)
class Outcome:
    status: int | None
    """None if the time ran out."""
    output: str

    def tail(self, lines: int = 25) -> str:
        kept = [line[:300] for line in _PYTHON_FRAMES.sub("", self.output).splitlines() if not _NOISE.search(line)]
        return "\n".join(f"  | {line}" for line in kept[-lines:])


def run_module(workspace: Workspace, fleet: Fleet, module: str, arguments: list[str], timeout: float) -> Outcome:
    """Runs one of this package's modules in the environment in which Ray acts on the fleet."""
    arguments = [f"{__package__}.{module}", *arguments]
    # The user's own Ray settings, such as a token or an address, are for other clusters.
    inherited = {key: value for key, value in fleet.ray_environment().items() if not key.startswith("RAY_")}
    environment = inherited | {
        "RAY_UP_enable_autoscaler_v2": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        "PYTHONUNBUFFERED": "1",
        "TMPDIR": str(workspace.temp),
    }
    # Through this interpreter, as its venv may not be on the PATH. -P keeps the project's files off sys.path.
    python = [sys.executable, "-P", "-m"]
    with workspace.log.open("ab", buffering=0) as log:
        log.write(f"\n=== {datetime.now().astimezone():%F %T %z} {' '.join(arguments)}\n".encode())
        start = log.tell()

        def output() -> str:
            return _TERMINAL_CODES.sub("", workspace.log.read_bytes()[start:].decode(errors="replace"))

        with subprocess.Popen(
            [*python, "rayform.launch.kill_with_parent", *python, *arguments],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=workspace.root,
            env=environment,
            start_new_session=True,
        ) as process:
            deadline, status, probe = time.monotonic() + timeout, None, SshProbe(fleet)
            others: list[str] = []
            seen = 0
            while status is None and time.monotonic() < deadline:
                try:
                    status = process.wait(min(1, timeout))
                except subprocess.TimeoutExpired:
                    status = 1 if probe.is_hopeless(output()) else None
                whole_lines = output().split("\n")[:-1]
                others += say_phases(whole_lines[seen:])
                seen = len(whole_lines)
    return Outcome(status, "\n".join([*others, *output().split("\n")[seen:], probe.error]))

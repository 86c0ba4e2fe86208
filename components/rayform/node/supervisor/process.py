"""The life of the supervisor's process, and its line to the agent."""

import contextlib
import os
import sys
import threading
import time

from .. import atomic, paths
from ..agent.messages import Heartbeat, Report
from ..ray_adapter.processes import psutil

_PID_FILE = "supervisor.pid"
_AGENT_RESTARTS_IT_WITHIN = 90


class AgentLink:
    """Made by the supervisor when it starts. It ends any earlier supervisor, and ends this one if the agent goes."""

    def __init__(self) -> None:
        self.heartbeat: Heartbeat | None = None
        self._reports = os.dup(1)
        os.dup2(2, 1)
        threading.Thread(target=self._listen, daemon=True).start()
        _kill_supervisor()

    def announce(self) -> None:
        """Lets `replace_supervisor` go on."""
        with contextlib.suppress(OSError):  # A full disk must not stop the supervisor.
            atomic.write_text(paths.state(_PID_FILE), str(os.getpid()))

    def send(self, report: Report) -> None:
        os.write(self._reports, report.to_line())

    def _listen(self) -> None:
        # Not sys.stdin, whose lock would abort the interpreter at exit.
        with os.fdopen(os.dup(0), "rb") as lines:
            for line in lines:
                self.heartbeat = Heartbeat.from_line(line)
        os._exit(0)


def replace_supervisor() -> None:
    """Kills the supervisor, and returns once the agent has started a new one."""
    _kill_supervisor()
    deadline = time.monotonic() + _AGENT_RESTARTS_IT_WITHIN
    while not paths.state(_PID_FILE).exists():
        if time.monotonic() > deadline:
            sys.exit("the agent did not start the supervisor; on the head, see `journalctl -u rayform-agent`")
        time.sleep(0.1)


def _kill_supervisor() -> None:
    pid_file = paths.state(_PID_FILE)
    with contextlib.suppress(FileNotFoundError, ValueError, psutil.Error):
        old = psutil.Process(int(pid_file.read_text()))
        # After a reboot the number may be another program's, or our own.
        if old.pid != os.getpid() and any(word.endswith("/supervisor.py") for word in old.cmdline()):
            old.kill()
    pid_file.unlink(missing_ok=True)

"""The agent of a local head. There is no systemd here, so `start` leaves a shell that keeps `run` running."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from rayform.local import processes
from rayform.local.nodes import LocalNodes
from rayform.node import paths
from rayform.node.agent.activity import write_to_terminal
from rayform.node.agent.machine import Machine
from rayform.node.agent.service import HeadAgent


class LocalMachine(Machine):
    """Only the node's own processes count, as the rest of this machine is none of the cluster's business."""

    def __init__(self) -> None:
        self.home, self.clock_file = Path.home(), paths.state("shutdown-clock.json")

    def in_rays_environment(self, command: str) -> list[str]:
        return ["bash", "-c", f"cd && . {paths.ENVIRONMENT} && {command}"]

    def runs_ray(self) -> bool:
        return any(each.info["name"] == "gcs_server" for each in self._processes())

    def prepare(self) -> None:
        """After a reboot there is no agent either."""

    def activity(self, now: float) -> str:
        return "a shell is open" if self._shells() else ""

    def warn(self, message: str) -> None:
        for terminal in filter(None, {each.info["terminal"] for each in self._shells()}):
            write_to_terminal(Path(terminal), message)

    def end(self) -> None:
        LocalNodes(str(self.home.parent)).terminate(self.home.name)

    def _processes(self) -> list[psutil.Process]:
        found = processes.find(str(self.home).__eq__)
        for each in found:
            each.info = {"name": None, "terminal": None, "environ": None}
            with contextlib.suppress(psutil.Error):
                each.info = each.as_dict(list(each.info))
        return found

    def _shells(self) -> list[psutil.Process]:
        return [each for each in self._processes() if paths.SHELL_VARIABLE in (each.info["environ"] or {})]


def start() -> None:
    """Replaces the node's agent, which may be from an earlier release."""
    home = os.environ[processes.MARKER]
    processes.kill(home.__eq__, processes.is_of_the_agent)
    keep_running = f'while [ -d "$HOME" ]; do "$0" -uPm {processes.AGENT} run; sleep 1; done'
    with paths.state("agent.log").open("ab") as log:
        subprocess.Popen(
            ["sh", "-c", keep_running, sys.executable],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


if __name__ == "__main__":
    if sys.argv[1] == "start":
        start()
    else:
        HeadAgent(LocalMachine(), time.time()).run()

"""Finds and ends the processes of local nodes, and no others."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil

MARKER = "RAYFORM_LOCAL_NODE"
"""Holds the node's folder, in the environment of each command that the node runs."""
AGENT = "rayform.local.agent"


def find(is_ours: Callable[[str], bool]) -> list[psutil.Process]:
    """Finds the processes of the chosen nodes.

    Ray's agents overwrite their environment, so all that shares a session with a marked process counts. The exception
    is a session that somebody else leads, such as the terminal in which a user has typed `rayform ssh`.
    """
    sessions: dict[psutil.Process, int] = {}
    marked: set[int] = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.status() != psutil.STATUS_ZOMBIE:
                sessions[process] = os.getsid(process.pid)
                if (folder := process.environ().get(MARKER)) and is_ours(folder):
                    marked.add(process.pid)
    led_by_others = {process.pid for process in sessions} - marked
    ours = {session for process, session in sessions.items() if process.pid in marked} - led_by_others
    return [
        process
        for process, session in sessions.items()
        if session != os.getsid(0) and (session in ours or process.pid in marked)
    ]


def is_of_the_agent(process: psutil.Process) -> bool:
    try:
        return f"{AGENT} run" in " ".join(psutil.Process(os.getsid(process.pid)).cmdline())
    except (psutil.Error, OSError):
        return False


def kill(is_ours: Callable[[str], bool], only: Callable[[psutil.Process], bool] = lambda process: True) -> None:
    while processes := list(filter(only, find(is_ours))):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        while any(map(_alive, processes)):
            time.sleep(0.02)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def stop_ray(node: Path) -> None:
    """A node's `ray stop`, which its agent outlives.

    The head's also stops the workers' Ray, as `ray start` refuses an address that a running process still names.
    """

    def is_ours(folder: str) -> bool:
        return Path(folder).parent == node.parent if node.name.startswith("head-") else Path(folder) == node

    kill(is_ours, lambda process: not is_of_the_agent(process))


if __name__ == "__main__":
    stop_ray(Path(sys.argv[1]))

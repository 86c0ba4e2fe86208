"""Notices people who use a head without a Ray job: their shells, commands and forwarded connections."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from .processes import Process

FORGOTTEN_AFTER = 60 * 60
"""A shell that runs nothing stops counting when nobody has typed in it for this many seconds."""

_SSH_SERVERS = ("sshd", "sshd-session", "sshd-auth")
_WAIT_FOR_INPUT = ("bash", "sh", "dash", "zsh", "fish", "sudo", "su", "login", "docker", "screen", "tmux: client")
_KEEPALIVE_BYTES = 400
"""An unused ssh connection moves less than this between two looks."""


class Activity:
    def __init__(self) -> None:
        self._moved: dict[int, int] = {}

    def look(self, processes: Mapping[int, Process], now: float) -> str:
        """Says what somebody is doing, or nothing."""
        servers = {pid: each for pid, each in processes.items() if each.name in _SSH_SERVERS}
        before, self._moved = self._moved, {pid: _bytes_moved(each) for pid, each in servers.items()}
        for pid, process in processes.items():
            if pid in servers:
                continue
            if process.has_terminal and _is_in_use(process, now):
                return "a shell is open"
            # Asking for the status, as a health check does, must not keep a cluster alive.
            if not process.has_terminal and process.parent in servers and "/status.py" not in process.read("cmdline"):
                return "a command is running over ssh"
        is_moving = any(moved - before.get(pid, moved) > _KEEPALIVE_BYTES for pid, moved in self._moved.items())
        return "a forwarded connection is in use" if is_moving else ""

    def warn(self, message: str) -> None:
        for terminal in Path("/dev/pts").glob("[0-9]*"):
            write_to_terminal(terminal, message)
        self._moved = {}  # Or the warning's own bytes would count as use.


def write_to_terminal(terminal: Path, message: str) -> None:
    with contextlib.suppress(OSError):
        descriptor = os.open(terminal, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            os.write(descriptor, f"\r\n{message}\r\n".encode())
        finally:
            os.close(descriptor)


def _bytes_moved(process: Process) -> int:
    return sum(process.numbers("io", "rchar") + process.numbers("io", "wchar"))


def _is_in_use(process: Process, now: float) -> bool:
    sessions = process.numbers("status", "NSsid")
    if sessions[-1:] == [1]:  # Ray gives its container's first process a terminal, which nobody is at.
        return False
    if process.name not in _WAIT_FOR_INPUT:
        return True
    try:
        return now - (process.folder / "fd/0").stat().st_atime < FORGOTTEN_AFTER
    except OSError:
        return False

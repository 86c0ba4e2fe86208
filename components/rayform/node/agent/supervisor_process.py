"""Keeps the supervisor running, and talks to it through its standard input and output."""

from __future__ import annotations

import contextlib
import os
import subprocess

from ..paths import SENT_FOLDER
from .machine import Machine
from .messages import Heartbeat, Report

_HUNG_AFTER = 5 * 60
"""Seconds without a report. The supervisor is silent while it starts Ray."""
_PAUSE_AFTER_FAILING = 10


class SupervisorProcess:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._process: subprocess.Popen[bytes] | None = None
        self._last_sign = 0.0
        self._has_reported = True

    def is_due(self, now: float) -> bool:
        """Says whether to start one now. One that has hung is stopped first."""
        if self._process and (self._process.poll() is not None or now - self._last_sign > _HUNG_AFTER):
            self.stop()
        return not self._process and (self._has_reported or now - self._last_sign >= _PAUSE_AFTER_FAILING)

    def start(self, now: float) -> None:
        words = self._machine.in_rays_environment(f"exec python -B {SENT_FOLDER}/supervisor.py run")
        self._process = process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._last_sign, self._has_reported = now, False
        for pipe in filter(None, [process.stdin, process.stdout]):
            os.set_blocking(pipe.fileno(), False)

    def stop(self) -> None:
        """One in a container outlives the kill, but ends when its input closes."""
        if self._process:
            with self._process as process:
                process.kill()
            self._process = None

    def send(self, heartbeat: Heartbeat) -> None:
        if self._process and self._process.stdin:
            with contextlib.suppress(OSError):
                self._process.stdin.write(heartbeat.to_line())

    def new_report(self, now: float) -> Report | None:
        output = self._process.stdout.read() if self._process and self._process.stdout else None
        for line in reversed((output or b"").splitlines()):
            with contextlib.suppress(ValueError, TypeError):  # A shell or a library may print too.
                report = Report.from_line(line)
                self._last_sign, self._has_reported = now, True
                return report
        return None

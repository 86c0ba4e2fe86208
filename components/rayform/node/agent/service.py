"""The agent's loop: it keeps the supervisor running, sends the heartbeat, and ends a node whose time has come."""

from __future__ import annotations

import contextlib
import shlex
import shutil
import subprocess
import sys
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable

from .. import atomic
from ..paths import SENT_FOLDER
from . import spot
from .machine import CloudMachine, Machine
from .messages import ENDING_NOTICE, Heartbeat, Report
from .shutdown_clock import ShutdownClock
from .supervisor_process import SupervisorProcess

_LOOK_EVERY = 5
_REPORT_IS_OLD_AFTER = 60
_LAST_WARNING = 60
_STOP_RAY_BEFORE_END = 10
"""Seconds. Connections that are closed are noticed at once, and those that just go silent are not."""


class Agent(ABC):
    def __init__(self, machine: Machine, now: float) -> None:
        self.machine, self.supervisor = machine, SupervisorProcess(machine)
        self.heartbeat, self._last_look = Heartbeat(), 0.0
        saved = machine.clock_file
        self.clock = ShutdownClock.from_line(saved.read_bytes()) if saved.exists() else ShutdownClock(last_used=now)

    @abstractmethod
    def keep_supervisor(self, now: float) -> None:
        """Runs at every step."""

    @abstractmethod
    def look(self, now: float) -> None:
        """Runs every few steps."""

    def step(self, now: float) -> None:
        started = self.clock.started
        self.keep_supervisor(now)
        # After a reboot, only the saved clock says that Ray has to be started again.
        if now - self._last_look >= _LOOK_EVERY or self.clock.started != started:
            self._last_look = now
            self.look(now)
            with contextlib.suppress(OSError):  # On a full disk it goes on from memory.
                atomic.write_text(self.machine.clock_file, self.clock.to_line().decode())
        self.heartbeat.time, self.heartbeat.disk_free_mb = now, shutil.disk_usage(self.machine.home).free >> 20
        self.supervisor.send(self.heartbeat)

    def run(self) -> None:
        while self.machine.home.exists():
            try:
                self.step(time.time())
            except Exception:
                traceback.print_exc()
            time.sleep(1)

    def run_beside_ray(self, command: str, timeout: float) -> bool:
        words = self.machine.in_rays_environment(command)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return not subprocess.run(
                words, stdin=subprocess.DEVNULL, timeout=timeout, start_new_session=True
            ).returncode
        return False


class HeadAgent(Agent):
    def __init__(self, machine: Machine, now: float) -> None:
        super().__init__(machine, now)
        self._report, self._reported_at = Report(), 0.0
        self._warned: set[tuple[str, bool]] = set()

    def keep_supervisor(self, now: float) -> None:
        if report := self.supervisor.new_report(now):
            self._report, self._reported_at = report, now
            self.clock.learn(report, now)
        if self.supervisor.is_due(now):
            if self.machine.runs_ray():
                self.clock.started = self.clock.started or now
            elif self.clock.started:
                self.machine.prepare()
            if self.clock.started:
                self.supervisor.start(time.time())

    def look(self, now: float) -> None:
        beat, report = self.heartbeat, self._report
        if now - self._reported_at > _REPORT_IS_OLD_AFTER:
            report = Report(unsure_because="the supervisor does not answer" if self.machine.runs_ray() else "")
        beat.in_use = self.machine.activity(now) or report.in_use
        beat.unsure_because = report.unsure_because if self.clock.idle else ""
        if beat.in_use or beat.unsure_because:
            self.clock.last_used = now
        beat.ends_by, beat.ends_by_because = self.clock.latest_end()
        beat.ends_at, beat.ends_because = (
            (now, report.end_now_because) if report.end_now_because else self.clock.heads_end()
        )
        if beat.ends_at and now >= beat.ends_at:
            self._end_cluster()
        elif beat.ends_at:
            self._warn(beat.ends_at - now)

    def _warn(self, seconds_left: float) -> None:
        beat = self.heartbeat
        notice = ENDING_NOTICE
        if beat.ends_at == self.clock.last_used + self.clock.idle:
            notice = min(notice, self.clock.idle // 2)
        occasion = (beat.ends_because, seconds_left <= _LAST_WARNING)
        if seconds_left > notice:
            self._warned.clear()
        elif occasion not in self._warned:
            self._warned.add(occasion)
            self.machine.warn(
                f"rayform: in {seconds_left:.0f} s {beat.ends_because}. The cluster then ends, and its disks are lost."
            )

    def _end_cluster(self) -> None:
        print(f"Ending the cluster: {self.heartbeat.ends_because}.", flush=True)
        self.supervisor.stop()
        reason = shlex.quote(self.heartbeat.ends_because)
        for _ in range(3 if self.clock.started else 0):
            if self.run_beside_ray(f"python -B {SENT_FOLDER}/end_cluster.py {reason}", timeout=600):
                break
        # Workers that could not be removed are now orphans, and end themselves.
        self.machine.end()


class WorkerAgent(Agent):
    def __init__(self, machine: Machine, now: float, end_announced: Callable[[], float]) -> None:
        super().__init__(machine, now)
        self._end_announced, self._has_stopped_ray = end_announced, False

    def keep_supervisor(self, now: float) -> None:
        self.supervisor.new_report(now)
        beat = self.heartbeat
        if not beat.ends_at and (ends_at := self._end_announced()):
            beat.ends_at, beat.ends_because = ends_at, "the cloud takes this spot machine back"
        if beat.ends_at and now >= beat.ends_at - _STOP_RAY_BEFORE_END and not self._has_stopped_ray:
            self._has_stopped_ray = self.run_beside_ray("ray stop --force", timeout=30)
        if self.supervisor.is_due(now) and self.machine.runs_ray():
            self.supervisor.start(now)

    def look(self, now: float) -> None:
        if self.machine.runs_ray():
            self.clock.last_used = now
        elif self.clock.is_orphan(now):
            print("Ending this worker, which has lost its head.", flush=True)
            self.machine.end()


def main() -> None:
    group, cloud, market, user = sys.argv[1:]
    machine = CloudMachine(cloud, user)
    if group == "head":
        HeadAgent(machine, time.time()).run()
    else:
        WorkerAgent(machine, time.time(), lambda: spot.end_announced(cloud) if market == "spot" else 0).run()

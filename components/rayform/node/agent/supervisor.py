"""The process that runs on the head beside Ray's autoscaler. It steers it, restarts it, and enforces `shutdown`."""

import contextlib
import itertools
import subprocess
import sys
import time
import traceback

from .. import paths
from ..ray_adapter.processes import gcs_process, psutil
from ..ray_adapter.state import Ray
from . import autoscaler
from .shutdown import ShutdownClock, shut_down_if_due
from .stall_watch import StallWatch
from .steering import Steering, forget_troubles

_STEPS_BETWEEN_CHECKS = 10


class Supervisor:
    def __init__(self, ray: Ray, now: float) -> None:
        self._ray, self._steering, self._progress = ray, Steering(ray, now), StallWatch()

    def step(self, now: float, check_autoscaler: bool) -> None:
        if autoscaler.is_held():
            return
        state = self._ray.state()
        if self._progress.has_stalled(state.autoscaler_round, now):
            print("Restarting the autoscaler, which has stopped reporting.", flush=True)
            autoscaler.stop()
        if check_autoscaler:
            autoscaler.start()  # Ray never restarts one that has died.
        self._steering.step(state, now)


def run() -> None:
    clock = ShutdownClock(started=paths.state("started").stat().st_mtime, last_busy=time.time())
    supervisor = None
    for step in itertools.count(1):
        checking = step % _STEPS_BETWEEN_CHECKS == 0
        try:
            if checking and shut_down_if_due(clock, time.time()):
                return
            if supervisor is None or (checking and not gcs_process()):
                supervisor = Supervisor(Ray(), time.time()) if gcs_process() else None
            if supervisor:
                supervisor.step(time.time(), check_autoscaler=checking)
        except Exception:
            traceback.print_exc()
            if not paths.state().exists():  # A local node whose folder was deleted.
                return
        time.sleep(1)


def restart() -> None:
    """Replaces the supervisor. The new one remembers no failure, so every group is tried again."""
    pid_file, program = paths.state("supervisor.pid"), paths.entry_point("supervisor")
    with contextlib.suppress(FileNotFoundError, psutil.Error):
        old = psutil.Process(int(pid_file.read_text()))
        if any(word.endswith(f"/{program.name}") for word in old.cmdline()):
            old.kill()
    forget_troubles()
    with paths.state("supervisor.log").open("ab") as log:
        command = [sys.executable, "-B", str(program), "run"]
        new = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    pid_file.write_text(str(new.pid))


def start() -> None:
    autoscaler.first_start()
    restart()


def main() -> None:
    {"start": start, "run": run, "restart": restart}[sys.argv[1]]()

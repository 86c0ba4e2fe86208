"""The head's supervisor. It steers and restarts the autoscaler, restarts Ray, and says whether the cluster is busy."""

import functools
import itertools
import json
import time
import traceback
from dataclasses import replace

from .. import paths
from ..agent.messages import ENDING_NOTICE, Heartbeat, Report
from ..history import Life
from ..messages import ClusterMetadata
from ..ray_adapter.processes import head_processes, is_alive
from ..ray_adapter.state import Ray
from . import autoscaler, background, ending, old_environments, recovery, specs_job
from .job_history import JobHistory
from .process import AgentLink
from .recorder import Recorder
from .stall_watch import StallWatch
from .steering import Steering

_STEPS_BETWEEN_CHECKS = 5
_RECORD_EVERY_SECONDS = 10


class Supervisor:
    """Looks after one life of Ray."""

    def __init__(self, ray: Ray, now: float) -> None:
        self._ray, self._steering, self._progress = ray, Steering(ray, now), StallWatch()
        self._jobs, self._announced_end = JobHistory(ray), 0.0

    def step(self, now: float, check_autoscaler: bool) -> None:
        self._jobs.save()
        if autoscaler.is_held() or ending.under_way():
            self._progress = StallWatch()
            return
        state = self._ray.state(timeout=10)
        if self._progress.has_stalled(state.autoscaler_round, now):
            print("Restarting the autoscaler, which has stopped reporting.", flush=True)
            autoscaler.stop()
        if check_autoscaler:
            autoscaler.start()  # Ray never restarts one that has died.
        self._steering.step(state, now)
        if job := _metadata().job:
            specs_job.step(self._ray, job, now)

    def pass_on(self, heartbeat: Heartbeat, now: float) -> None:
        self._ray.put_heartbeat("head", replace(heartbeat, autoscaler_silent_for=self._progress.silent_for(now)))
        left = heartbeat.ends_at - now
        if "after" in heartbeat.ends_because and 0 < left <= ENDING_NOTICE and heartbeat.ends_at != self._announced_end:
            self._announced_end = heartbeat.ends_at
            self._ray.tell_drivers(f"rayform: in {left:.0f} s {heartbeat.ends_because}, and the cluster ends.")


def _metadata() -> ClusterMetadata:
    return ClusterMetadata.in_config(json.loads(paths.ray_config().read_text()))


def _record(ray: Ray, recorder: Recorder) -> None:
    config = json.loads(paths.ray_config().read_text())
    if ClusterMetadata.in_config(config).jobs_url and not ending.under_way():
        recorder.save_life(config, Life())
        recorder.save_jobs(config, ray.jobs(), paths.ray_logs())


def report(ray: Ray | None) -> Report:
    """Says what `shutdown` asks for, and whether the cluster is in use. `ray` is None if it is not running."""
    wanted = _metadata().shutdown
    started = paths.touched("started") if ray or recovery.rays_environment() else 0  # Not if that start failed.
    found = Report(started, wanted.idle or 0, wanted.after or 0, last_used=autoscaler.last_update())
    if life := ending.under_way():
        found.end_now_because = life.because
    elif autoscaler.is_held():
        found.in_use = "an update is under way"
    elif ray and wanted.idle:
        try:
            state = ray.state(timeout=10)
            # A short job can start and end between two looks.
            found.last_used = max(found.last_used, ray.last_job_end())
            work = [f"{each.kind} {each.name} is running" for each in ray.running_work()]
            found.in_use = work[0] if work else "nodes are starting" if state.starting or state.demand else ""
        except Exception as error:
            found.unsure_because = f"Ray does not list its work ({type(error).__name__})"
    return found


def supervise(agent: AgentLink) -> None:
    """Returns when Ray has died or has been started again, as a connection to it lasts for one life."""
    while recovery.is_starting() or not (processes := head_processes()):
        agent.announce()
        agent.send(report(None))
        if not recovery.is_starting() and not autoscaler.is_held() and not head_processes():
            recovery.restart_ray()
        time.sleep(0.5)
    ray = Ray()
    supervisor = Supervisor(ray, time.time())
    old_environments.on_the_head(ray, autoscaler.is_held)
    background.repeat(functools.partial(_record, ray, Recorder()), _RECORD_EVERY_SECONDS)
    agent.announce()
    for step in itertools.count():
        if not all(map(is_alive, processes)):
            return
        checking = step % _STEPS_BETWEEN_CHECKS == 0
        try:
            if checking:
                agent.send(report(ray))
            if agent.heartbeat:
                supervisor.pass_on(agent.heartbeat, time.time())
            supervisor.step(time.time(), check_autoscaler=checking and step > 0)
        except Exception:
            traceback.print_exc()
        time.sleep(1)

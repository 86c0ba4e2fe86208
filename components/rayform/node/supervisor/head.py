"""The head's supervisor. It steers and restarts the autoscaler, restarts Ray, and says whether the cluster is busy."""

import functools
import itertools
import json
import time
import traceback
from dataclasses import replace

import ray.util.state as _  # noqa: F401 - now, so that no chore imports at the same time; see background.py

from .. import paths
from ..agent.messages import ENDING_NOTICE, Heartbeat, Report
from ..history import Life
from ..ledger import Ledger
from ..messages import ClusterMetadata, RayNode
from ..prices import dollars
from ..ray_adapter.processes import head_processes, is_alive
from ..ray_adapter.state import Ray
from . import autoscaler, background, ending, old_environments, recovery, specs_job
from .job_history import JobHistory
from .meter import Meter
from .package_server import PackageServer
from .process import AgentLink
from .recorder import Recorder
from .stall_watch import StallWatch
from .steering import Steering

_STEPS_BETWEEN_CHECKS = 5
_RECORD_EVERY_SECONDS = 10
_METER_EVERY_SECONDS = 10
_WARN_AT = 0.8
_ENDING_TAKES = 30
"""Seconds for which nodes bill on after the agent has decided to end them."""
_GRACE_AFTER_AN_UPDATE = 60


class Supervisor:
    """Looks after one life of Ray."""

    def __init__(self, ray: Ray, meter: Meter, now: float) -> None:
        self._ray, self._meter, self._steering, self._progress = ray, meter, Steering(ray, meter, now), StallWatch()
        self._jobs, self._announced_end = JobHistory(ray), ""
        self._nodes: list[RayNode] = []

    def addresses_of(self, group: str) -> list[str]:
        return [node.ip for node in self._nodes if node.labels.get("rayform/group") == group]

    def step(self, now: float, check_autoscaler: bool) -> None:
        self._jobs.save()
        if autoscaler.is_held() or ending.under_way():
            self._progress = StallWatch()
            return
        state = self._ray.state(timeout=10)
        self._nodes = state.nodes
        if self._progress.has_stalled(state.autoscaler_round, now):
            print("Restarting the autoscaler, which has stopped reporting.", flush=True)
            autoscaler.stop()
        if check_autoscaler:
            autoscaler.start()  # Ray never restarts one that has died.
        self._steering.step(state, now)
        metadata = _metadata()
        self._warn_of_the_total(metadata.budget.total)
        if metadata.job:
            specs_job.step(self._ray, metadata.job, now)

    def _warn_of_the_total(self, total: float | None) -> None:
        ledger = self._meter.ledger
        if total and ledger.total >= total * _WARN_AT and ledger.warned_of != total:
            self._meter.note(warned_of=total)
            self._ray.tell_jobs(
                f"rayform: the cluster has cost {dollars(ledger.total)}, which is {ledger.total / total:.0%} of"
                f" budget.total. It costs {dollars(ledger.rate)} an hour, and ends when it has cost {dollars(total)}."
            )

    def pass_on(self, heartbeat: Heartbeat, now: float) -> None:
        self._ray.put_heartbeat("head", replace(heartbeat, autoscaler_silent_for=self._progress.silent_for(now)))
        left = heartbeat.ends_by - now
        because = heartbeat.ends_by_because if 0 < left <= ENDING_NOTICE else ""
        if because and because != self._announced_end:
            self._ray.tell_jobs(f"rayform: in {left:.0f} s {because}, and the cluster ends.")
        self._announced_end = because


def _metadata() -> ClusterMetadata:
    return ClusterMetadata.in_config(json.loads(paths.ray_config().read_text()))


def _record(ray: Ray, recorder: Recorder) -> None:
    config = json.loads(paths.ray_config().read_text())
    if ClusterMetadata.in_config(config).jobs_url and not ending.under_way():
        recorder.save_life(config, Life())
        recorder.save_jobs(config, ray.jobs(), paths.ray_logs())


def _end_of_the_budget(total: float | None, ledger: Ledger) -> float:
    """A total that an update has lowered still leaves time for that update to finish, and for a warning."""
    if not total or not (reached := ledger.reaches(total)):
        return 0
    last_update = time.time() if autoscaler.is_held() else autoscaler.last_update()
    return max(reached - _ENDING_TAKES, last_update + _GRACE_AFTER_AN_UPDATE)


def report(ray: Ray | None, ledger: Ledger) -> Report:
    """Says what the spec's limits ask for, and whether the cluster is in use. `ray` is None if it is not running."""
    metadata = _metadata()
    wanted = metadata.shutdown
    start_has_failed = not (ray or recovery.rays_environment() or recovery.is_starting())
    started = 0 if start_has_failed else paths.touched("started")
    found = Report(started, wanted.idle or 0, wanted.after or 0, last_used=autoscaler.last_update())
    found.budget_ends = _end_of_the_budget(metadata.budget.total, ledger)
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


def supervise(agent: AgentLink, packages: PackageServer | None) -> None:
    """Returns when Ray has died or has been started again, as a connection to it lasts for one life."""
    meter = Meter()
    background.repeat(meter.step, _METER_EVERY_SECONDS)
    while recovery.is_starting() or not (processes := head_processes()):
        agent.announce()
        agent.send(report(None, meter.ledger))
        if not recovery.is_starting() and not autoscaler.is_held() and not head_processes():
            recovery.restart_ray()
        time.sleep(0.5)
    ray = Ray()
    supervisor = Supervisor(ray, meter, time.time())
    if packages:
        packages.peers = supervisor.addresses_of
    old_environments.on_the_head(ray, autoscaler.is_held)
    background.repeat(functools.partial(_record, ray, Recorder()), _RECORD_EVERY_SECONDS)
    agent.announce()
    for step in itertools.count():
        if not all(map(is_alive, processes)):
            return
        checking = step % _STEPS_BETWEEN_CHECKS == 0
        try:
            if checking:
                agent.send(report(ray, meter.ledger))
            if agent.heartbeat:
                supervisor.pass_on(agent.heartbeat, time.time())
            supervisor.step(time.time(), check_autoscaler=checking and step > 0)
        except Exception:
            traceback.print_exc()
        time.sleep(1)

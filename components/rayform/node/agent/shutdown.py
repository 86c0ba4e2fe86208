"""Ends the cluster when the spec's `shutdown` says so."""

import json
import time
import traceback
from dataclasses import dataclass

from .. import paths
from ..messages import ClusterMetadata
from ..ray_adapter import providers
from ..ray_adapter.processes import gcs_process
from ..ray_adapter.state import Ray, running_work
from . import autoscaler


@dataclass
class ShutdownClock:
    started: float
    last_busy: float

    def reason(self, idle: int | None, after: int | None, busy: bool, now: float) -> str | None:
        """Says why the cluster should end now, if it should."""
        if busy:
            self.last_busy = now
        if after and now - self.started >= after:
            return f"it has run for {after} s"
        if idle and now - self.last_busy >= idle:
            return f"it has been idle for {idle} s"
        return None


def shut_down_if_due(clock: ShutdownClock, now: float) -> bool:
    config = json.loads(paths.ray_config().read_text())
    wanted = ClusterMetadata.in_config(config).shutdown
    reason = clock.reason(wanted.idle, wanted.after, busy=bool(wanted.idle) and _is_busy(clock), now=now)
    if not reason:
        return False
    print(f"Shutting the cluster down: {reason}.", flush=True)
    autoscaler.hold()
    provider = providers.for_config(config)
    # Twice, as a listing may not yet show the autoscaler's last launch.
    for _ in range(2):
        while workers := provider.non_terminated_nodes({"ray-node-type": "worker"}):
            provider.terminate_nodes(workers)
            time.sleep(1)
        time.sleep(2)
    provider.terminate_nodes(provider.non_terminated_nodes({"ray-node-type": "head"}))
    return True


def _is_busy(clock: ShutdownClock) -> bool:
    if not gcs_process():
        return False
    try:
        ray = Ray()
        state = ray.state()
        # A short job can start and end between two looks.
        clock.last_busy = max(clock.last_busy, ray.last_job_end())
        return bool(autoscaler.is_held() or state.starting or state.demand or running_work())
    except Exception:
        traceback.print_exc()
        return True

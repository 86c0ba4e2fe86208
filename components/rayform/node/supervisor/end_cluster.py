"""`end_cluster.py REASON`: removes the workers, saves the history, and removes the head. The agent runs it."""

import json
import sys
import time
import traceback
from collections.abc import Callable

from .. import paths
from ..agent.messages import BUDGET_USED_UP
from ..history import Life
from ..messages import ClusterMetadata
from ..ray_adapter import providers
from . import autoscaler, ending, job_history
from .meter import Meter
from .recorder import Recorder

_PAUSES = (5, 30, 0)


def main() -> None:
    # An agent of an earlier release gives no reason.
    life = ending.begin(Life(ended=time.time(), because=" ".join(sys.argv[1:]) or "`shutdown` said so"))
    logs, jobs = job_history.latest()  # Before the workers go, which would make the running ones fail.
    autoscaler.stop()
    config = json.loads(paths.ray_config().read_text())
    provider = providers.for_config(config)
    try:
        # Twice, as a listing may not yet show the autoscaler's last launch.
        for _ in range(2):
            while workers := provider.non_terminated_nodes({"ray-node-type": "worker"}):
                provider.terminate_nodes(workers)
                time.sleep(1)
            time.sleep(2)
    finally:
        recorder, ended = Recorder(), [job.cut_short(life.because) for job in jobs]
        if not _succeeds(lambda: recorder.save_jobs(config, ended, logs)):
            life.because += ", and the jobs' output could not be saved"
        _succeeds(lambda: _close_the_ledger(life, ClusterMetadata.in_config(config).budget.total))
        _succeeds(lambda: recorder.save_life(config, life))
    provider.terminate_nodes(provider.non_terminated_nodes({"ray-node-type": "head"}))


def _close_the_ledger(life: Life, total: float | None) -> None:
    meter = Meter()
    if life.because.startswith(BUDGET_USED_UP):
        meter.note(ended_by=total or 0)
    meter.read(at_the_latest=time.time())
    life.dollars = meter.ledger.total if meter.prices else None
    meter.save_to_the_bucket()


def _succeeds(save: Callable[[], None]) -> bool:
    """A bucket that cannot be written must not keep the head billing."""
    for pause in _PAUSES:
        try:
            save()
        except Exception:
            traceback.print_exc()
            time.sleep(pause)
        else:
            return True
    return False

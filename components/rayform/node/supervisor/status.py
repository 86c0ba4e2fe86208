"""Prints the cluster's status as one line of JSON. The launcher runs it on the head."""

import argparse
import json
import shutil
import sys
import time

from .. import paths
from ..messages import PROTOCOL, ClusterMetadata, ClusterStatus
from ..ray_adapter.processes import GCS_PORT, autoscaler_process, head_processes
from ..ray_adapter.state import Ray, dashboard_listens
from . import ending
from .steering import read_troubles

_TROUBLED_WAIT_SECONDS = 3


def status(wait: float, with_work: bool) -> ClusterStatus:
    metadata = ClusterMetadata.in_config(json.loads(paths.ray_config().read_text()))
    answer = ClusterStatus(
        protocol=PROTOCOL,
        groups=metadata.groups,
        fingerprint=metadata.fingerprint,
        ray_running=bool(head_processes()),
        disk_free_mb=shutil.disk_usage(paths.state()).free >> 20,
    )
    answer.ending = life.because if (life := ending.under_way()) else ""
    if not answer.ray_running:
        failure = paths.state("failure")
        answer.failure = failure.read_text(errors="replace").strip() if failure.exists() else ""
        return answer
    ray, started, said = Ray(), time.monotonic(), ""
    while True:
        state, waited = ray.state(), time.monotonic() - started
        answer.nodes, answer.starting, answer.demand = state.nodes, state.starting, state.demand
        answer.draining, answer.heartbeats, answer.time = state.draining, ray.heartbeats(["head"]), time.time()
        answer.autoscaler_reported, answer.troubles = state.autoscaler_round > 0, read_troubles()
        is_complete = answer.autoscaler_reported and answer.agent_running and not answer.short_groups
        if wait and answer.joined_so_far != said and (said or answer.short_groups):
            print(paths.PHASE + (said := answer.joined_so_far), file=sys.stderr, flush=True)
        if waited >= wait or is_complete or (answer.troubles and waited >= _TROUBLED_WAIT_SECONDS):
            break
        time.sleep(0.25)
    head_ip = next((node.ip for node in answer.nodes if node.node_type == "head"), "")
    answer.address = f"{head_ip}:{GCS_PORT}"
    answer.heartbeats = ray.heartbeats(["head", *(node.id for node in answer.nodes + answer.draining)])
    answer.autoscaler_running, answer.dashboard_running = autoscaler_process() is not None, dashboard_listens()
    if with_work:
        from ..ray_adapter.usage import add_usage
        from .meter import current_prices, saved_ledger

        answer.work, answer.waiting = ray.running_work(), state.waiting
        add_usage(answer.nodes)
        answer.budget, answer.ledger, answer.prices = metadata.budget, saved_ledger(), current_prices()
    return answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wait", type=float, default=0, help="seconds to wait for the minimum workers")
    parser.add_argument("--work", action="store_true", help="add jobs, actors, what waits, use and cost")
    arguments = parser.parse_args()
    try:
        print(status(arguments.wait, arguments.work).model_dump_json())
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")

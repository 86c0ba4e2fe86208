"""Prints the cluster's status as one line of JSON. The launcher runs it on the head."""

import argparse
import json
import time

from .. import paths
from ..messages import PROTOCOL, ClusterMetadata, ClusterStatus
from ..ray_adapter.processes import GCS_PORT, autoscaler_process, gcs_process
from ..ray_adapter.state import Ray, running_work
from .steering import read_troubles

_TROUBLED_WAIT_SECONDS = 3


def status(wait: float, with_work: bool) -> ClusterStatus:
    metadata = ClusterMetadata.in_config(json.loads(paths.ray_config().read_text()))
    answer = ClusterStatus(
        protocol=PROTOCOL, groups=metadata.groups, fingerprint=metadata.fingerprint, ray_running=bool(gcs_process())
    )
    if not answer.ray_running:
        return answer
    ray, started = Ray(), time.monotonic()
    while True:
        state, waited = ray.state(), time.monotonic() - started
        answer.nodes, answer.starting, answer.demand = state.nodes, state.starting, state.demand
        answer.autoscaler_reported, answer.troubles = state.autoscaler_round > 0, read_troubles()
        is_complete = answer.autoscaler_reported and not answer.short_groups
        if waited >= wait or is_complete or (answer.troubles and waited >= _TROUBLED_WAIT_SECONDS):
            break
        time.sleep(0.25)
    head_ip = next((node.ip for node in answer.nodes if node.node_type == "head"), "")
    answer.address = f"{head_ip}:{GCS_PORT}"
    answer.autoscaler_running = autoscaler_process() is not None
    answer.work = running_work() if with_work else []
    return answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wait", type=float, default=0, help="seconds to wait for the minimum workers")
    parser.add_argument("--work", action="store_true", help="list jobs and actors too")
    arguments = parser.parse_args()
    print(status(arguments.wait, arguments.work).model_dump_json())

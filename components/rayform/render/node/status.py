"""Prints the cluster's state as one line of JSON. The launcher runs it on the head."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import ray_state


def _minimum_reached(cluster: dict[str, Any], groups: dict[str, Any]) -> bool:
    types = [node["node_type"] for node in cluster["nodes"]]
    return all(sum(map(types.count, group["node_types"])) >= group["min"] for group in groups.values())


def status(wait: float, with_work: bool) -> dict[str, Any]:
    config = json.loads(Path("~/ray_bootstrap_config.yaml").expanduser().read_text())
    groups = config["metadata"]["rayform"]["groups"]
    if not ray_state.gcs_process():
        return {"groups": groups, "ray_running": False}
    gcs, deadline = ray_state.connect(), time.monotonic() + wait
    while True:
        cluster = ray_state.cluster(gcs)
        if time.monotonic() >= deadline or (cluster["autoscaler_reported"] and _minimum_reached(cluster, groups)):
            break
        time.sleep(0.25)
    return cluster | {
        "groups": groups,
        "ray_running": True,
        "autoscaler_running": ray_state.autoscaler_process() is not None,
        "address": f"{next((n['ip'] for n in cluster['nodes'] if n['node_type'] == 'head'), '')}:{ray_state.GCS_PORT}",
        "work": ray_state.work() if with_work else [],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wait", type=float, default=0, help="seconds to wait for the minimum workers")
    parser.add_argument("--work", action="store_true", help="list jobs and actors too")
    arguments = parser.parse_args()
    print(json.dumps(status(arguments.wait, arguments.work)))

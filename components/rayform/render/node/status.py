"""Prints the cluster's state as one line of JSON. The launcher runs it on the head."""

import argparse
import json
import time
from typing import Any

import ray_state

_TROUBLED_WAIT_SECONDS = 3


def _minimum_reached(cluster: dict[str, Any], groups: dict[str, Any]) -> bool:
    types = [node["node_type"] for node in cluster["nodes"]]
    return all(sum(map(types.count, group["node_types"])) >= group["min"] for group in groups.values())


def _troubles() -> dict[str, Any]:
    return dict(json.loads(ray_state.TROUBLES.read_text())) if ray_state.TROUBLES.exists() else {}


def status(wait: float, with_work: bool) -> dict[str, Any]:
    config = json.loads(ray_state.CONFIG.read_text())
    own = {key: config["metadata"]["rayform"][key] for key in ("groups", "fingerprint")}
    groups = own["groups"]
    if not ray_state.gcs_process():
        return own | {"ray_running": False}
    gcs, started = ray_state.connect(), time.monotonic()
    while True:
        cluster, waited = ray_state.cluster(gcs), time.monotonic() - started
        if waited >= wait or (cluster["autoscaler_reported"] and _minimum_reached(cluster, groups)):
            break
        if waited >= _TROUBLED_WAIT_SECONDS and _troubles():
            break
        time.sleep(0.25)
    head_ip = next((node["ip"] for node in cluster["nodes"] if node["node_type"] == "head"), "")
    return cluster | {
        "troubles": _troubles(),
        **own,
        "ray_running": True,
        "autoscaler_running": ray_state.autoscaler_process() is not None,
        "address": f"{head_ip}:{ray_state.GCS_PORT}",
        "work": ray_state.work() if with_work else [],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wait", type=float, default=0, help="seconds to wait for the minimum workers")
    parser.add_argument("--work", action="store_true", help="list jobs and actors too")
    arguments = parser.parse_args()
    print(json.dumps(status(arguments.wait, arguments.work)))

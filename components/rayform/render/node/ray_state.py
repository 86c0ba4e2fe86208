"""Reads the running Ray, on the head. This is the one place that uses Ray's private state APIs."""

import importlib
import os
import runpy
import sys
import time
from pathlib import Path
from typing import Any

import ray  # (puts Ray's own copy of psutil on the path)

# isort: split
import psutil as psutil
from ray._private.utils import publish_error_to_driver
from ray._raylet import GcsClient
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply, NodeStatus

CONFIG = Path("~/ray_bootstrap_config.yaml").expanduser()
TROUBLES = Path("~/.rayform/troubles.json").expanduser()
GCS_PORT = os.environ.get("RAYFORM_GCS_PORT", "6379")
DASHBOARD = f"http://127.0.0.1:{os.environ.get('RAYFORM_DASHBOARD_PORT', '8265')}"

# Libraries leave these running after the job that used them. They hold no work.
_HOUSEKEEPING = {"AutoscalingRequester", "AutoscalingCoordinator", "ServeController", "ProxyActor"}


def _process(marker: str, port_option: str) -> psutil.Process | None:
    for process in psutil.process_iter(["cmdline"]):
        arguments = process.info["cmdline"] or []
        ours = any(word.startswith(port_option) and word.endswith(GCS_PORT) for word in arguments)
        if ours and any(marker in word for word in arguments[:4]):
            return process
    return None


def gcs_process() -> psutil.Process | None:
    return _process("gcs_server", "--gcs_server_port=")


def autoscaler_process() -> psutil.Process | None:
    return _process("autoscaler/v2/monitor.py", "--gcs-address=")


def connect(head: str = "127.0.0.1") -> Any:
    return GcsClient(f"{head}:{GCS_PORT}")


def cluster(gcs: Any, timeout: int = 30) -> dict[str, Any]:
    reply = GetClusterStatusReply.FromString(gcs.get_cluster_status(timeout_s=timeout))
    scaling = reply.autoscaling_state
    return {
        "autoscaler_reported": scaling.last_seen_cluster_resource_state_version > 0,
        "autoscaler_round": scaling.last_seen_cluster_resource_state_version,
        "report_version": scaling.autoscaler_state_version,
        "demand": len(reply.cluster_resource_state.pending_resource_requests),
        "nodes": [
            {
                "id": node.node_id.hex(),
                "instance": node.instance_id,
                "node_type": node.ray_node_type_name,
                "ip": node.node_ip_address,
                "labels": dict(node.labels),
                "idle": node.status == NodeStatus.IDLE,
                "resources": dict(node.total_resources),
                "free": dict(node.available_resources),
            }
            for node in reply.cluster_resource_state.node_states
            if node.status in (NodeStatus.RUNNING, NodeStatus.IDLE)
        ],
        "starting": [
            {"id": each.instance_id, "node_type": each.ray_node_type_name} for each in scaling.pending_instances
        ],
    }


def autoscaler_arguments(logs: Path) -> list[str]:
    """What `ray start` would have run, without --no-monitor."""
    address = (logs.parents[1] / "ray_current_cluster").read_text().strip()
    return [
        str(Path(ray.__file__).parent / "autoscaler/v2/monitor.py"),
        f"--logs-dir={logs}",
        f"--gcs-address={address}",
        f"--stdout-filepath={logs / 'monitor.out'}",
        f"--stderr-filepath={logs / 'monitor.err'}",
        f"--autoscaling-config={CONFIG}",
        f"--monitor-ip={address.rpartition(':')[0]}",
    ]


def run_autoscaler(arguments: list[str]) -> None:
    """Ray drops reports numbered below the last one, so a second autoscaler counts on from the clock."""
    from ray.autoscaler.v2.instance_manager.storage import InMemoryStorage

    from_zero = InMemoryStorage.__init__

    def from_now(storage: Any) -> None:
        from_zero(storage)
        storage._version = int(time.time())

    InMemoryStorage.__init__ = from_now
    importlib.import_module("rayform_node.providers").install()
    sys.argv = arguments
    runpy.run_path(arguments[0], run_name="__main__")


def node_provider(config: dict[str, Any]) -> Any:
    from ray.autoscaler._private.providers import _get_node_provider

    importlib.import_module("rayform_node.providers").install()
    return _get_node_provider(config["provider"], config["cluster_name"])


def last_job_end(gcs: Any) -> float:
    return float(max((job.end_time for job in gcs.get_all_job_info(timeout=30).values()), default=0) / 1000)


def tell_drivers(gcs: Any, message: str) -> None:
    """Shows up in the output of every running job."""
    publish_error_to_driver("rayform", message, gcs_client=gcs)


def work() -> list[dict[str, Any]]:
    """The jobs and actors that a restart would kill."""
    from ray.util.state import list_actors, list_jobs

    query = {"address": DASHBOARD, "limit": 10_000, "raise_on_missing_output": False}
    # An entry point can hold a secret, so it is not reported.
    jobs = [
        {"kind": "job", "name": job.submission_id or job.job_id}
        for job in list_jobs(**query)
        if job.status in ("PENDING", "RUNNING")
    ]
    actors = [
        {"kind": "actor", "name": actor.name or actor.class_name, "node": actor.node_id}
        for actor in list_actors(filters=[("state", "!=", "DEAD")], **query)
        if not actor.ray_namespace.startswith("_") and _HOUSEKEEPING.isdisjoint([actor.name, actor.class_name])
    ]
    return jobs + actors

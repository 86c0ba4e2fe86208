"""Reads the state of the running Ray."""

import os
from dataclasses import dataclass
from typing import Any

from ray._raylet import GcsClient
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply, NodeStatus

from ..messages import RayNode, StartingNode, Work
from ..paths import USUAL_PORTS
from .processes import GCS_PORT

DASHBOARD = f"http://127.0.0.1:{os.environ.get('RAYFORM_DASHBOARD_PORT', USUAL_PORTS['dashboard'])}"

# Libraries leave these running after the job that used them. They hold no work.
_HOUSEKEEPING = {"AutoscalingRequester", "AutoscalingCoordinator", "ServeController", "ProxyActor"}


@dataclass(frozen=True)
class Refusal:
    """A launch that the cloud refused."""

    node_type: str
    reason: str
    time: int


@dataclass(frozen=True)
class RayState:
    nodes: list[RayNode]
    starting: list[StartingNode]
    refusals: frozenset[Refusal] = frozenset()
    """Ray goes on reporting each for some time."""
    demand: int = 0
    autoscaler_round: int = 0
    """Zero until the autoscaler has reported, and higher after each of its rounds."""
    report_version: int = 0

    @classmethod
    def from_reply(cls, reply: Any) -> "RayState":
        scaling = reply.autoscaling_state
        return cls(
            nodes=[
                RayNode(
                    id=node.node_id.hex(),
                    instance=node.instance_id,
                    node_type=node.ray_node_type_name,
                    ip=node.node_ip_address,
                    labels=dict(node.labels),
                    idle=node.status == NodeStatus.IDLE,
                    resources=dict(node.total_resources),
                    free=dict(node.available_resources),
                )
                for node in reply.cluster_resource_state.node_states
                if node.status in (NodeStatus.RUNNING, NodeStatus.IDLE)
            ],
            starting=[
                StartingNode(id=each.instance_id, node_type=each.ray_node_type_name)
                for each in scaling.pending_instances
            ],
            refusals=frozenset(
                Refusal(each.ray_node_type_name, each.reason.removeprefix("launch failed with "), each.failed_ts)
                for each in scaling.failed_instance_requests
            ),
            demand=len(reply.cluster_resource_state.pending_resource_requests),
            autoscaler_round=scaling.last_seen_cluster_resource_state_version,
            report_version=scaling.autoscaler_state_version,
        )


class Ray:
    """A connection to the head's GCS, which holds the cluster's state."""

    def __init__(self, head: str = "127.0.0.1") -> None:
        self._gcs = GcsClient(f"{head}:{GCS_PORT}")

    def state(self, timeout: int = 30) -> RayState:
        return RayState.from_reply(GetClusterStatusReply.FromString(self._gcs.get_cluster_status(timeout_s=timeout)))

    def last_job_end(self) -> float:
        return float(max((job.end_time for job in self._gcs.get_all_job_info(timeout=30).values()), default=0) / 1000)

    def tell_drivers(self, message: str) -> None:
        """Puts the message into the output of every running job."""
        from ray._private.utils import publish_error_to_driver

        publish_error_to_driver("rayform", message, gcs_client=self._gcs)


def running_work() -> list[Work]:
    """Lists the jobs and actors that a restart would kill. It works on the head only."""
    from ray.util.state import list_actors, list_jobs

    query = {"address": DASHBOARD, "limit": 10_000, "raise_on_missing_output": False}
    # An entry point can hold a secret, so it is not reported.
    jobs = [
        Work(kind="job", name=job.submission_id or job.job_id)
        for job in list_jobs(**query)
        if job.status in ("PENDING", "RUNNING")
    ]
    actors = [
        Work(kind="actor", name=actor.name or actor.class_name, node=actor.node_id)
        for actor in list_actors(filters=[("state", "!=", "DEAD")], **query)
        if not actor.ray_namespace.startswith("_") and _HOUSEKEEPING.isdisjoint([actor.name, actor.class_name])
    ]
    return jobs + actors

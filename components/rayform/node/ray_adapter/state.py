"""Reads the state of the running Ray."""

import contextlib
import json
import os
import re
import shlex
import socket
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from ray._raylet import GcsClient, GcsClientOptions, GlobalStateAccessor
from ray.core.generated.autoscaler_pb2 import DrainNodeReason, GetClusterStatusReply, NodeStatus
from ray.core.generated.common_pb2 import LabelSelectorOperator
from ray.core.generated.gcs_pb2 import ActorTableData

from ..agent.messages import Heartbeat
from ..jobs import JobSummary
from ..messages import Bundle, Demand, LabelRule, RayNode, StartingNode, Work
from ..paths import USUAL_PORTS, ray_logs
from .processes import GCS_PORT
from .startup import ENVIRONMENT

DASHBOARD = f"http://127.0.0.1:{os.environ.get('RAYFORM_DASHBOARD_PORT', USUAL_PORTS['dashboard'])}"

_RAYS_LIBRARIES = re.compile(r"ray\.(air|dashboard|data|serve|train|tune)\.")
_MOST_DEMANDS = 200
_DECLARED_DEAD_WITHIN = 90
_JOB_KEY, _JOB_NAMESPACE, _OWN_NAMESPACE = b"_ray_internal_job_info_", b"job", b"rayform"
_FORGOTTEN, _NEEDED = b"forgotten-nodes", b"needed-environments"

JobRecord = dict[str, Any]
"""What Ray stores about a submitted job."""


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
    draining: list[RayNode] = field(default_factory=list)
    """They take no new work, and are not among `nodes`."""
    refusals: frozenset[Refusal] = frozenset()
    """Ray goes on reporting each for some time."""
    demand: int = 0
    waiting: list[Demand] = field(default_factory=list)
    autoscaler_round: int = 0
    """Zero until the autoscaler has reported, and higher after each of its rounds."""
    report_version: int = 0

    @classmethod
    def from_reply(cls, reply: Any) -> "RayState":
        scaling = reply.autoscaling_state

        def nodes(*statuses: int) -> list[RayNode]:
            return [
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
                if node.status in statuses
            ]

        working, draining = nodes(NodeStatus.RUNNING, NodeStatus.IDLE), nodes(NodeStatus.DRAINING)
        joined = {node.instance for node in working + draining}  # The autoscaler's report is some seconds old.
        return cls(
            nodes=working,
            draining=draining,
            starting=[
                StartingNode(id=each.instance_id, node_type=each.ray_node_type_name)
                for each in scaling.pending_instances
                if each.instance_id not in joined
            ],
            refusals=frozenset(
                Refusal(each.ray_node_type_name, each.reason.removeprefix("launch failed with "), each.failed_ts)
                for each in scaling.failed_instance_requests
            ),
            demand=len(reply.cluster_resource_state.pending_resource_requests),
            waiting=_waiting(reply.cluster_resource_state),
            autoscaler_round=scaling.last_seen_cluster_resource_state_version,
            report_version=scaling.autoscaler_state_version,
        )


def _waiting(resources: Any) -> list[Demand]:
    def bundle(request: Any) -> Bundle:
        rules = [
            LabelRule(
                key=each.label_key,
                values=list(each.label_values),
                excludes=each.operator == LabelSelectorOperator.LABEL_OPERATOR_NOT_IN,
            )
            for selector in request.label_selectors[:1]
            for each in selector.label_constraints
        ]
        # With more than one selector, any may do.
        return Bundle(resources=dict(request.resources_bundle), labels=rules * (len(request.label_selectors) == 1))

    single = [Demand(bundles=[bundle(each.request)]) for each in resources.pending_resource_requests[:_MOST_DEMANDS]]
    groups = [
        Demand(
            bundles=list(map(bundle, each.requests)), strategy="".join(re.findall(r":(\w+)\|", each.details)) or "PACK"
        )
        for each in resources.pending_gang_resource_requests[:_MOST_DEMANDS]
        if len(each.bundle_selectors) <= 1
    ]
    return single + groups


class Ray:
    """A connection to the head's GCS, which holds the cluster's state."""

    def __init__(self, head: str = "127.0.0.1") -> None:
        self._address = f"{head}:{GCS_PORT}"
        self._gcs = GcsClient(self._address)

    def _status(self, timeout: int) -> Any:
        return GetClusterStatusReply.FromString(self._gcs.get_cluster_status(timeout_s=timeout))

    def state(self, timeout: int = 30) -> RayState:
        reply = self._status(timeout)
        drop_forgotten(reply.cluster_resource_state, self._gcs)
        return RayState.from_reply(reply)

    def forget(self, node_ids: Iterable[str]) -> None:
        """Hides these nodes from the autoscaler and from us, as their machines will start a new Ray."""
        self._put_list(_FORGOTTEN, [*_list(self._gcs, _FORGOTTEN), *node_ids])

    def shut_down(self, node_ids: Collection[str]) -> None:
        """Has these nodes leave Ray, and returns once Ray knows that they have.

        Ray needs up to a minute to notice that a node was killed, and new actors that it sends there die.
        """
        self._gcs.drain_nodes([bytes.fromhex(each) for each in node_ids], timeout=10)
        deadline = time.monotonic() + _DECLARED_DEAD_WITHIN
        while time.monotonic() < deadline:
            nodes = self._status(timeout=10).cluster_resource_state.node_states
            if not any(each.node_id.hex() in node_ids and each.status != NodeStatus.DEAD for each in nodes):
                return
            time.sleep(0.1)

    def needed_environments(self) -> list[str]:
        return _list(self._gcs, _NEEDED)

    def put_needed_environments(self, numbers: list[str]) -> None:
        self._put_list(_NEEDED, numbers)

    def _put_list(self, key: bytes, items: list[str]) -> None:
        self._gcs.internal_kv_put(key, json.dumps(items).encode(), True, _OWN_NAMESPACE, 10)

    def environments_in_use(self) -> set[str] | None:
        """Those of the running jobs and actors. None if one of them does not say."""
        jobs = [
            job.config.runtime_env_info.serialized_runtime_env
            for job in self._gcs.get_all_job_info(timeout=30).values()
            if not job.is_dead and not job.config.ray_namespace.startswith("_ray_internal")
        ]
        head = next(node.id for node in self.state().nodes if node.node_type == "head")
        # A submitted job's supervisor has none. On the head, its processes show which one it has.
        actors = [
            actor.serialized_runtime_env
            for actor in self._living_actors()
            if (actor.class_name, actor.node_id.hex()) != ("JobSupervisor", head)
        ]
        found = {(json.loads(each or "{}").get("env_vars") or {}).get(ENVIRONMENT, "") for each in jobs + actors}
        return None if "" in found else found

    @cached_property
    def _tables(self) -> Any:
        options = GcsClientOptions.create(self._address, None, allow_cluster_id_nil=True, fetch_cluster_id_if_nil=False)
        accessor = GlobalStateAccessor(options)
        accessor.connect()
        return accessor

    def _living_actors(self) -> list[Any]:
        states = ("DEPENDENCIES_UNREADY", "PENDING_CREATION", "RESTARTING", "ALIVE")
        return [
            ActorTableData.FromString(each) for state in states for each in self._tables.get_actor_table(None, state)
        ]

    def running_work(self) -> list[Work]:
        """Lists the jobs and actors that a restart would kill. It works on the head only."""
        from ray.util.state import list_jobs

        # An entry point can hold a secret, so it is not reported.
        jobs = [
            Work(kind="job", name=job.submission_id or job.job_id)
            for job in list_jobs(address=DASHBOARD, limit=10_000, raise_on_missing_output=False)
            if job.status in ("PENDING", "RUNNING")
        ]
        return jobs + list(filter(None, map(work_of, self._living_actors())))

    def jobs(self) -> list[JobSummary]:
        """Those that were submitted, and not drivers that were started in a shell."""
        return [JobSummary.of(name, record) for name, record in self.job_records(self.job_ids()).items()]

    def submit(self, name: str, metadata: dict[str, str], command: str, from_home: bool) -> None:
        entrypoint = "cd && " * from_home + shlex.join(["exec", "bash", "-eo", "pipefail", "-c", command])
        # Not through Ray's SDK, which would prefer the address in RAY_ADDRESS.
        ask_dashboard("POST", "/api/jobs/", {"entrypoint": entrypoint, "submission_id": name, "metadata": metadata})

    def last_job_end(self) -> float:
        return float(max((job.end_time for job in self._gcs.get_all_job_info(timeout=30).values()), default=0) / 1000)

    def job_ids(self) -> set[str]:
        keys = self._gcs.internal_kv_keys(_JOB_KEY, _JOB_NAMESPACE, timeout=10)
        return {key.removeprefix(_JOB_KEY).decode() for key in keys}

    def job_records(self, ids: Iterable[str]) -> dict[str, JobRecord]:
        found = self._values([_JOB_KEY + each.encode() for each in ids], _JOB_NAMESPACE)
        return {key.removeprefix(_JOB_KEY).decode(): json.loads(value) for key, value in found.items()}

    def add_job_record(self, id_: str, record: JobRecord) -> None:
        """Leaves alone a record that has this id already."""
        self._gcs.internal_kv_put(_JOB_KEY + id_.encode(), json.dumps(record).encode(), False, _JOB_NAMESPACE, 10)

    def put_heartbeat(self, node: str, heartbeat: Heartbeat) -> None:
        self._gcs.internal_kv_put(node.encode(), heartbeat.to_line(), True, _OWN_NAMESPACE, 10)

    def heartbeats(self, nodes: Iterable[str]) -> dict[str, Heartbeat]:
        found = self._values([each.encode() for each in nodes], _OWN_NAMESPACE)
        return {key.decode(): Heartbeat.from_line(value) for key, value in found.items()}

    def _values(self, keys: list[bytes], namespace: bytes) -> dict[bytes, bytes]:
        return dict(self._gcs.internal_kv_multi_get(keys, namespace, timeout=10)) if keys else {}

    def drain(self, node_id: str, reason: str, deadline: float) -> bool:
        """Lets no new work start on the node, and tells Serve and Train to move theirs. Returns whether Ray agreed."""
        kind = DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION
        return bool(self._gcs.drain_node(node_id, kind, reason, int(deadline * 1000))[0])

    def tell_jobs(self, message: str) -> None:
        """Puts the message into the output of every running job."""
        from ray._private.utils import publish_error_to_driver

        publish_error_to_driver("rayform", message, gcs_client=self._gcs)
        # That reaches only a job which has called ray.init().
        drivers = self._gcs.get_all_job_info(timeout=30).values()
        reached = {job.config.metadata.get("job_submission_id") for job in drivers if not job.is_dead}
        for job in self.jobs():
            if job.state == "RUNNING" and job.name not in reached:
                with contextlib.suppress(OSError), (ray_logs() / f"job-driver-{job.name}.log").open("a") as log:
                    print(message, file=log)


def work_of(actor: Any) -> Work | None:
    """Gives None for the helpers that Ray's libraries leave running after the job that used them."""
    module = actor.function_descriptor.python_function_descriptor.module_name
    is_rays_own = bool(_RAYS_LIBRARIES.match(module)) and not actor.class_name.startswith("ServeReplica")
    if actor.ray_namespace.startswith("_") or (is_rays_own and actor.is_detached):
        return None
    node = actor.node_id.hex() if actor.node_id.strip(b"\xff") else None
    return Work(kind="actor", name=actor.name or actor.class_name, node=node, is_rays_own=is_rays_own)


def drop_forgotten(resource_state: Any, gcs: Any) -> None:
    if forgotten := set(_list(gcs, _FORGOTTEN)):
        for node in [each for each in resource_state.node_states if each.node_id.hex() in forgotten]:
            resource_state.node_states.remove(node)


def _list(gcs: Any, key: bytes) -> list[str]:
    return list(json.loads(gcs.internal_kv_get(key, _OWN_NAMESPACE, 10) or "[]"))


def dashboard_listens() -> bool:
    with socket.socket() as probe:
        probe.settimeout(5)
        return probe.connect_ex(("127.0.0.1", urlsplit(DASHBOARD).port)) == 0


def ask_dashboard(method: str, path: str, body: object = None) -> Any:
    token = Path(os.environ.get("RAY_AUTH_TOKEN_PATH", "~/.ray/auth_token")).expanduser().read_text().strip()
    with requests.Session() as session:
        session.trust_env = False  # No proxy.
        headers = {"Authorization": f"Bearer {token}"}
        answer = session.request(method, DASHBOARD + path, json=body, headers=headers, timeout=30)
    answer.raise_for_status()
    return answer.json()

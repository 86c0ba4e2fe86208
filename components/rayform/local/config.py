"""The local target's part of the Ray config."""

from collections.abc import Iterator

from rayform.render.config import example_yaml
from rayform.render.model import Contents, NodeType, TargetConfig
from rayform.render.names import workspace_path
from rayform.spec import ClusterSpec, Problem, group_key

# `machine` is not among them, so that a cloud spec can be tried here by changing its target.
_CLOUD_GROUP_KEYS = ("spot", "disk_gb", "placement_group", "capacity_reservation", "node_config")
_CLOUD_SOFTWARE_KEYS = ("pip", "requirements", "apt", "image", "python", "index")
_NO_EFFECT = "has no effect on the local target, whose nodes use this machine and its Python; remove it"

# Port 0 is any free port, so that several clusters fit on one machine.
_NODE_OPTIONS = (
    "--node-ip-address=127.0.0.1 --object-store-memory=200000000"
    " --dashboard-agent-listen-port=0 --min-worker-port=0 --max-worker-port=0"
)


def check(spec: ClusterSpec) -> Iterator[Problem]:
    parts = {("software",): spec.software} | {group_key(name): group for name, group in spec.groups.items()}
    for where, part in parts.items():
        for key in _CLOUD_GROUP_KEYS + _CLOUD_SOFTWARE_KEYS:
            if key in part.model_fields_set and getattr(part, key):
                yield Problem((*where, key), _NO_EFFECT)
    for place in spec.files:
        if not place.startswith("~/"):
            yield Problem(("files", place), "would overwrite this machine's own files; use a place under ~/")
    if spec.monitoring:
        yield Problem(("monitoring",), "is not available on the local target; remove it")
    if spec.buckets.read or spec.buckets.write:
        yield Problem(("buckets",), _NO_EFFECT)


def nodes_path(cluster: str) -> str:
    return f"{workspace_path(cluster)}/nodes"


def own_storage_path(cluster: str) -> str:
    """For `storage: true`. It is beside the cluster's workspace, which destroy removes whole."""
    return f"{workspace_path(cluster)}.storage"


def storage_path(spec: ClusterSpec, cluster: str) -> str | None:
    return own_storage_path(cluster) if spec.storage is True else spec.storage_url


def example(spec: ClusterSpec, cluster: str) -> TargetConfig:
    """There are no ids to make up, so this is also the real thing."""
    return TargetConfig(
        provider={
            "type": "external",
            "module": "rayform.local.provider.LocalNodeProvider",
            "root": nodes_path(cluster),
        },
        auth={},
        node_types=[NodeType(name, name, None, {}) for name in spec.groups],
        storage_url=storage_path(spec, cluster),
        head_options=(
            "--port=$RAYFORM_GCS_PORT --dashboard-port=$RAYFORM_DASHBOARD_PORT"
            f" --ray-client-server-port=$RAYFORM_CLIENT_PORT {_NODE_OPTIONS}"
        ),
        worker_options=f"--address=127.0.0.1:$RAYFORM_GCS_PORT {_NODE_OPTIONS}",
    )


def render(spec: ClusterSpec, cluster: str, contents: Contents) -> str:
    return example_yaml(spec, cluster, example(spec, cluster), contents)

"""The local target's part of the Ray config."""

import math
import shutil
from collections.abc import Iterator
from pathlib import Path

from rayform.core.cost import Estimate, caps_of, group_limits, own_prices
from rayform.core.names import workspace_path
from rayform.core.plan import Contents, NodeType, TargetConfig
from rayform.node.prices import Billable, Billables
from rayform.node.ray_adapter.startup import DAEMON
from rayform.render.config import example_yaml
from rayform.spec import ClusterSpec, Finding, group_key

# Port 0 is any free port, so that several clusters fit on one machine.
_NODE_OPTIONS = (
    "--node-ip-address=127.0.0.1 --object-store-memory=200000000"
    " --dashboard-agent-listen-port=0 --min-worker-port=0 --max-worker-port=0"
)


def check(spec: ClusterSpec) -> Iterator[Finding]:
    yield from estimate(spec).too_dear(caps_of(spec))
    shared = shutil.disk_usage("/dev/shm").total if Path("/dev/shm").is_dir() else math.inf
    for name, group in spec.groups.items():
        if (group.object_store_gb or 0) * 2**30 > shared:
            cause = f"{group.object_store_gb} is more than this machine's shared memory of {shared / 2**30:.1f} GiB"
            yield Finding(group_key(name, "object_store_gb"), cause, "lower it")
    for place in spec.files:
        if not place.startswith("~/"):
            yield Finding(("files", place), "would overwrite this machine's own files", "use a place under ~/")


def billables(spec: ClusterSpec) -> Billables:
    return Billables(
        node_types={name: Billable(group=name, own_price=each.price) for name, each in spec.groups.items()}
    )


def estimate(spec: ClusterSpec) -> Estimate:
    return Estimate.of(group_limits(spec), own_prices(billables(spec)))


def nodes_path(cluster: str) -> str:
    return f"{workspace_path(cluster)}/nodes"


def own_storage_path(cluster: str) -> str:
    """For `storage: true`. It is beside the cluster's workspace, which destroy removes whole."""
    return f"{workspace_path(cluster)}.storage"


def storage_path(spec: ClusterSpec, cluster: str) -> str | None:
    return own_storage_path(cluster) if spec.storage is True else spec.storage_url


def example(spec: ClusterSpec, cluster: str) -> TargetConfig:
    """Builds the local target's config. It has no ids to make up, so this is also the real one."""
    return TargetConfig(
        provider={
            "type": "external",
            "module": "rayform.local.provider.LocalNodeProvider",
            "root": nodes_path(cluster),
        },
        auth={},
        node_types=[NodeType(name, name, None, {}) for name in spec.groups],
        storage_url=storage_path(spec, cluster),
        records_url=f"{workspace_path(cluster)}/records" if spec.keeps_records else None,
        billables=billables(spec),
        head_setup=[f'{DAEMON}=1 "$RAYFORM_PYTHON" -Pm rayform.local.agent start'],
        head_options=(
            "--port=$RAYFORM_GCS_PORT --dashboard-port=$RAYFORM_DASHBOARD_PORT"
            f" --ray-client-server-port=$RAYFORM_CLIENT_PORT {_NODE_OPTIONS}"
        ),
        worker_options=f"--address=127.0.0.1:$RAYFORM_GCS_PORT {_NODE_OPTIONS}",
    )


def render(spec: ClusterSpec, cluster: str, contents: Contents) -> str:
    return example_yaml(spec, cluster, example(spec, cluster), contents)

"""The `docker` blocks of the Ray config."""

import shlex

from rayform.core.plan import NodeType, RayConfig
from rayform.node.paths import CONTAINER
from rayform.render.node_commands import SCRATCH, quote
from rayform.spec import ClusterSpec

_FOR_EFA = ("--device=/dev/infiniband", "--cap-add=IPC_LOCK", "--ulimit memlock=-1:-1")
_FOR_TPUS = ("--privileged", "--ulimit memlock=-1:-1")


def cluster_block(spec: ClusterSpec, head: NodeType) -> RayConfig:
    image = spec.software_of(head.group).image
    if not image:
        return {}
    return {
        "image": image,
        "container_name": CONTAINER,
        # docker.sh has pulled it, and can say why a pull failed.
        "pull_before_run": False,
        # Ray's own detection carries on in silence when it finds no GPU.
        "disable_automatic_runtime_detection": True,
        "disable_shm_size_detection": True,
        "run_options": [
            "-v /opt/rayform:/opt/rayform:ro",
            *(f"-v {each}:{each}" for each in (SCRATCH, *sorted(spec.mounts))),
        ],
        # Kept when it stops, so that the agent can start it again after a reboot.
        "head_run_options": [*_run_options(spec, head), "--rm=false"],
    }


def worker_block(spec: ClusterSpec, node_type: NodeType) -> RayConfig:
    image = spec.software_of(node_type.group).image
    return {"worker_image": image, "worker_run_options": _run_options(spec, node_type)} if image else {}


def _run_options(spec: ClusterSpec, node_type: NodeType) -> list[str]:
    machine = node_type.machine
    assert machine
    size = machine.shared_memory_mib(spec.groups[node_type.group].object_store_gb)
    own = [" ".join(map(quote, shlex.split(option))) for option in spec.software_of(node_type.group).run_options]
    gpus = ["--gpus all"] if machine.gpus and not any("--gpus" in option for option in own) else []
    devices = [*_FOR_EFA * bool(node_type.efa_interfaces), *_FOR_TPUS * bool(machine.tpus)]
    return [f"--shm-size={size}m", *gpus, *devices, *own]

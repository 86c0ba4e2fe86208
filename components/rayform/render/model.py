"""What a target contributes to the Ray config."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from rayform.spec import ClusterSpec, Spot

# Ray keeps the rest for its object store.
_MEMORY_FOR_TASKS = 0.7


@dataclass(frozen=True)
class Machine:
    name: str
    cpus: int
    memory_mib: int
    architecture: str = "x86_64"
    gpus: int = 0
    gpu_model: str = ""
    scratch_gb: int = 0

    @property
    def resources(self) -> dict[str, int]:
        resources = {"CPU": self.cpus, "memory": int(self.memory_mib * _MEMORY_FOR_TASKS) * 2**20}
        if self.gpus:
            resources |= {"GPU": self.gpus, f"accelerator_type:{self.gpu_model.replace(' ', '-')}": 1}
        return resources


@dataclass(frozen=True)
class Choice:
    """One way to get a node for a group. Ray calls it a node type."""

    name: str
    group: str
    machine: str
    spot: Spot | None


def choices(spec: ClusterSpec) -> Iterator[Choice]:
    """Every group's choices, best first. The best is named as the group is."""
    for name, group in spec.groups.items():
        for rank, machine in enumerate(group.machine):
            suffix = f"--{machine.replace('.', '-')}" if rank else ""
            yield Choice(name + suffix, name, machine, group.spot)


@dataclass(frozen=True)
class NodeType:
    name: str
    group: str
    resources: Mapping[str, int]
    node_config: Mapping[str, Any]


@dataclass(frozen=True)
class TargetConfig:
    provider: Mapping[str, Any]
    auth: Mapping[str, Any]
    node_types: Sequence[NodeType]
    autoscaler_packages: Sequence[str] = ()
    """What Ray's node provider imports on the head."""
    own_machines: bool = True
    """False where the nodes share the launcher's machine and Python, so nothing is installed."""
    head_options: str = "--port=6379"
    worker_options: str = "--address=$RAY_HEAD_IP:6379"


def read_catalog(path: Path) -> dict[str, Machine]:
    """Machines by name, from a CSV file whose columns are Machine's fields."""
    with path.open(newline="") as file:
        machines = TypeAdapter(list[Machine]).validate_python(list(csv.DictReader(file)))
    return {machine.name: machine for machine in machines}

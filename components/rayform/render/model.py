"""What a target contributes to the Ray config."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, fields
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from rayform.render.names import digest, shortened, workspace_path
from rayform.spec import ClusterSpec, Spot

# On GCP a node type's name is a label's value.
_MAX_LABEL = 63
# Ray's defaults for its object store.
_OBJECT_STORE_SHARE = 0.3
_OBJECT_STORE_MAX_MIB = 190_000


@dataclass(frozen=True)
class Machine:
    name: str
    cpus: int
    memory_mib: int
    architecture: str = "x86_64"
    gpus: int = 0
    gpu_model: str = ""
    scratch_gb: int = 0

    def object_store_mib(self, chosen_gb: int | None) -> int:
        return chosen_gb * 1024 if chosen_gb else min(int(self.memory_mib * _OBJECT_STORE_SHARE), _OBJECT_STORE_MAX_MIB)

    def resources(self, object_store_gb: int | None) -> dict[str, int]:
        resources = {"CPU": self.cpus, "memory": (self.memory_mib - self.object_store_mib(object_store_gb)) * 2**20}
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
        markets = [group.spot, None] if group.spot and group.spot.fallback else [group.spot]
        for rank, (spot, machine) in enumerate(product(markets, group.machine)):
            suffix = f"--{machine.replace('.', '-')}{'' if spot == group.spot else '-od'}" if rank else ""
            yield Choice(shortened(name + suffix, _MAX_LABEL), name, machine, spot)


@dataclass(frozen=True)
class NodeType:
    name: str
    group: str
    machine: Machine | None
    """None where nodes share the launcher's machine and its Python, so that nothing is installed."""
    node_config: Mapping[str, Any]


@dataclass(frozen=True)
class TargetConfig:
    provider: Mapping[str, Any]
    auth: Mapping[str, Any]
    node_types: Sequence[NodeType]
    autoscaler_packages: Sequence[str] = ()
    """What Ray's node provider imports on the head."""
    tags: Mapping[str, str] = field(default_factory=dict)
    """The user's, which an update also puts on running nodes."""
    scratch_model: str = ""
    """A pattern for the model of the machines' local disks."""
    credential_helper: Callable[[str], Sequence[str]] = lambda image: ()
    """For an image in the cloud's own registry: the name of Docker's helper, and its apt package unless we ship it."""
    storage_url: str | None = None
    """The value of $RAYFORM_STORAGE. A leading ~ is the launcher's home folder."""
    head_options: str = "--port=6379"
    worker_options: str = "--address=$RAY_HEAD_IP:6379"


@dataclass(frozen=True)
class Contents:
    """Digests of the project's files, so that an edit is a change to the config."""

    files: Mapping[str, str] = field(default_factory=dict)
    """By place on the node."""
    requirement_lines: Mapping[str, Mapping[str, list[str]]] = field(default_factory=dict)
    """By path in the project: the lines to install ("txt") and the constraints."""

    @cached_property
    def requirements(self) -> dict[str, str]:
        return {path: digest(lines) for path, lines in self.requirement_lines.items()}


def ssh_auth(cluster: str, user: str, proxy_command: str | None) -> dict[str, Any]:
    proxy = {"ssh_proxy_command": proxy_command, "ssh_proxy_use_node_id": True} if proxy_command else {}
    return {"ssh_user": user, "ssh_private_key": f"{workspace_path(cluster)}/ssh_key", **proxy}


def read_catalog(path: Path) -> dict[str, Machine]:
    """Machines by name, from a CSV file whose columns are Machine's fields."""
    with path.open(newline="") as file:
        machines = TypeAdapter(list[Machine]).validate_python(list(csv.DictReader(file)))
    return {machine.name: machine for machine in machines}


def write_catalog(path: Path, machines: Iterable[Machine]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(each.name for each in fields(Machine))
        writer.writerows(sorted(map(astuple, machines)))

"""Machine types, a group's choices among them, and the checks that hold on every cloud."""

import csv
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, fields
from itertools import product
from pathlib import Path

from pydantic import TypeAdapter

from rayform.core.names import shortened
from rayform.spec import ClusterSpec, Finding, Group, Key, Spot
from rayform.spec.findings import did_you_mean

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


def check_machines(
    key: Key, group: Group, find: Callable[[str], Machine | None], known: Iterable[str], kind: str, example: str
) -> Iterator[Finding]:
    if not group.machine:
        yield Finding((*key, "machine"), "is required", f"name a type such as {example}")
    if len(set(group.machine)) < len(group.machine):
        yield Finding((*key, "machine"), "lists a type twice", "keep one")
    if group.capacity_reservation and group.spot:
        yield Finding((*key, "capacity_reservation"), "holds on-demand machines", "remove it, or spot")
    for name in group.machine:
        machine = find(name)
        if not machine:
            hint = did_you_mean(name, known) or f"types look like {example}"
            yield Finding((*key, "machine"), f"{name!r} is not a known {kind}", hint)
        elif machine.architecture not in ("x86_64", "arm64"):
            yield Finding((*key, "machine"), f"{name} does not run Linux", "choose another type")
        elif (group.object_store_gb or 0) * 1024 > machine.memory_mib * 0.75:
            yield Finding(
                (*key, "object_store_gb"), f"{group.object_store_gb} is over 75% of the memory of {name}", "lower it"
            )

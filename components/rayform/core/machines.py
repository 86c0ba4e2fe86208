"""Machine types, a group's choices among them, and the checks that hold on every cloud."""

import contextlib
import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace
from itertools import product
from pathlib import Path

from pydantic import TypeAdapter

from rayform.core.names import shortened
from rayform.spec import ClusterSpec, Finding, Group, Key, Spot, group_key
from rayform.spec.findings import did_you_mean, error, warning

# On GCP a node type's name is a label's value.
_MAX_LABEL = 63
# Ray's defaults for its object store.
_OBJECT_STORE_SHARE = 0.3
_OBJECT_STORE_MAX_MIB = 190_000
# Beyond the object store, for PyTorch's data loaders and NCCL.
_SHARED_MEMORY_HEADROOM = 1.25


@dataclass(frozen=True)
class Machine:
    name: str
    cpus: int
    memory_mib: int
    architecture: str = "x86_64"
    gpus: int = 0
    gpu_model: str = ""
    scratch_gb: int = 0
    efa_interfaces: int = 0
    network_cards: int = 1
    tpus: int = 0
    tpu_type: str = ""
    """As Ray and the Cloud TPU API name it, such as v6e-4."""

    def object_store_mib(self, chosen_gb: int | None) -> int:
        return chosen_gb * 1024 if chosen_gb else min(int(self.memory_mib * _OBJECT_STORE_SHARE), _OBJECT_STORE_MAX_MIB)

    def shared_memory_mib(self, object_store_gb: int | None) -> int:
        return int(self.object_store_mib(object_store_gb) * _SHARED_MEMORY_HEADROOM)

    def resources(self, object_store_gb: int | None) -> dict[str, int]:
        resources = {"CPU": self.cpus, "memory": (self.memory_mib - self.object_store_mib(object_store_gb)) * 2**20}
        if self.gpus:
            resources |= {"GPU": self.gpus, f"accelerator_type:{self.gpu_model.replace(' ', '-')}": 1}
        if self.tpus:
            resources |= {"TPU": self.tpus, f"accelerator_type:{self._tpu_model}": 1, f"TPU-{self.tpu_type}-head": 1}
        return resources

    def labels(self) -> dict[str, str]:
        """Those that Ray gives a TPU node. The autoscaler must know them before there is one."""
        if not self.tpus:
            return {}
        is_cube = self.tpu_type.startswith(("v5p", "v7x"))
        return {
            "ray.io/accelerator-type": self._tpu_model,
            "ray.io/tpu-pod-type": self.tpu_type,
            "ray.io/tpu-topology": {1: "1x1", 4: "2x2", 8: "2x4"}[self.tpus] + "x1" * is_cube,
            "ray.io/tpu-worker-id": "0",
        }

    @property
    def _tpu_model(self) -> str:
        return f"TPU-{self.tpu_type.partition('-')[0].upper()}"


@dataclass(frozen=True)
class Choice:
    """One way to get a node for a group. Ray calls it a node type."""

    name: str
    group: str
    machine: str
    spot: Spot | None
    reservation: str | None = None
    """A reservation is for one machine type, so only a group's first choice has it."""


def choices(spec: ClusterSpec) -> Iterator[Choice]:
    """Every group's choices, best first. The best is named as the group is."""
    for name, group in spec.groups.items():
        markets = [group.spot, None] if group.spot and group.spot.fallback else [group.spot]
        for rank, (spot, machine) in enumerate(product(markets, group.machine)):
            suffix = f"--{machine.replace('.', '-')}{'' if spot == group.spot else '-od'}" if rank else ""
            reservation = None if rank else group.capacity_reservation
            yield Choice(shortened(name + suffix, _MAX_LABEL), name, machine, spot, reservation)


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


def closest_machine(name: str, catalog: Mapping[str, Machine]) -> str:
    """A question that names a known type. For one that looks like a GPU machine, it is a GPU machine."""
    has_gpus = re.match(r"(p|g|gr)\d\w*(-\w+)?\.|[ag][2-9]x?-|.*gpu", name.lower())
    return did_you_mean(name, [each.name for each in catalog.values() if each.gpus or not has_gpus])


def lacking(machine: Machine, resources: Mapping[str, float]) -> Iterator[Finding]:
    """The resources that are promised to Ray and that the machine does not have. Each key is just the name."""
    if (count := resources.get("GPU", 0)) > machine.gpus:
        cause = f"{machine.name} has {machine.gpus} GPU(s), not {count}, but Ray sends GPU tasks there"
        yield error(("GPU",), cause, "remove it; to share a GPU, let tasks ask for a fraction of one")
    if (count := resources.get("TPU", 0)) > machine.tpus:
        yield error(("TPU",), f"{machine.name} has {machine.tpus} TPU chip(s), not {count}", "remove it")
    if (count := resources.get("CPU", 0)) > machine.cpus:
        yield warning(
            ("CPU",), f"{machine.name} has {machine.cpus} CPUs, not {count}, so it is overloaded", "remove it"
        )
    if (count := resources.get("memory", 0)) > machine.memory_mib * 2**20:
        cause = f"{machine.name} has {machine.memory_mib / 1024:g} GiB of memory, not {count / 2**30:.0f}"
        yield error(("memory",), cause, "remove it")


def built_for(image: str) -> str | None:
    """The processor that an image's name gives away."""
    is_arm = re.search(r"(?<![a-z])(arm64|aarch64|graviton|l4t)", image.lower())
    is_x86 = re.search(r"(?<![a-z])(amd64|x86[-_]64)|rayproject/ray-(llm|ml)", image.lower())
    return None if bool(is_arm) == bool(is_x86) else "arm64" if is_arm else "x86_64"


def wrong_processor(key: Key, image: str, machine: Machine, architecture: str | None = None) -> Iterator[Finding]:
    if (architecture := architecture or built_for(image)) and architecture != machine.architecture:
        yield error(
            key, f"{image} is built for {architecture}, but {machine.name} is {machine.architecture}", "change one"
        )


def check_machines(
    spec: ClusterSpec, name: str, find: Callable[[str], Machine | None], unknown: Callable[[str], tuple[str, str]]
) -> Iterator[Finding]:
    """`find` gives a machine with all that the group adds to it, and `unknown` a cause and a fix."""
    key, group, software = group_key(name), spec.groups[name], spec.software_of(name)
    if not group.machine:
        yield Finding((*key, "machine"), "is required", unknown("")[1])
    if len(set(group.machine)) < len(group.machine):
        yield Finding((*key, "machine"), "lists a type twice", "keep one")
    if group.capacity_reservation and group.spot:
        yield Finding((*key, "capacity_reservation"), "holds on-demand machines", "remove it, or spot")
    if "object_store_memory" in group.resources:
        yield Finding((*key, "resources", "object_store_memory"), "does not size the store", "use object_store_gb")
    for each in group.machine:
        if not (machine := find(each)):
            yield Finding((*key, "machine"), *unknown(each))
        elif machine.architecture not in ("x86_64", "arm64"):
            yield Finding((*key, "machine"), f"{each} does not run Linux", "choose another type")
        else:
            yield from (replace(one, key=(*key, "resources", *one.key)) for one in lacking(machine, group.resources))
            yield from wrong_processor(
                (*key, "image") if group.image else ("software", "image"), software.image or "", machine
            )
            yield from _check_object_store(key, group, software.run_options, machine)


def check_fast_network(
    name: str, group: Group, machines: Sequence[Machine], can: Callable[[Machine], bool]
) -> Iterator[Finding]:
    key = group_key(name, "fast_network")
    for machine in (each for each in machines if group.fast_network and not can(each)):
        yield error(key, f"{machine.name} has no fast network", "remove it, or choose a larger or newer machine")
    could = machines and all(each.gpus and can(each) for each in machines)
    if could and getattr(group, "max", 1) > 1 and "fast_network" not in group.model_fields_set:
        cause = f"without it, training across several {machines[0].name} gets a small part of their bandwidth"
        yield warning(key, cause, "set it to true, or to false if each job stays on one node")


def shm_size_mib(run_options: Iterable[str]) -> float | None:
    """What the last --shm-size among Docker's options gives."""
    sizes = re.findall(r"--shm-size[= ]['\"]?([\d.]+)([bkmg]?)", " ".join(run_options).lower())
    with contextlib.suppress(IndexError, ValueError):
        return float(float(sizes[-1][0]) * 1024.0 ** ("bkmg".index(sizes[-1][1]) - 2))
    return None


def _check_object_store(key: Key, group: Group, run_options: Iterable[str], machine: Machine) -> Iterator[Finding]:
    store = machine.object_store_mib(group.object_store_gb)
    if store > machine.memory_mib * 0.75:
        cause = f"{group.object_store_gb} is over 75% of the memory of {machine.name}"
        yield Finding((*key, "object_store_gb"), cause, "lower it")
    elif (shared := shm_size_mib(run_options)) and shared < store:
        cause = f"--shm-size is smaller than the object store of {machine.name}, which has {store / 1024:.1f} GiB"
        fix = "remove --shm-size, as rayform sets it"
        # Left to itself, Ray makes do with a smaller store.
        yield error((*key, "object_store_gb"), cause, fix) if group.object_store_gb else warning(key, cause, fix)

"""Compute Engine's machine types and GPUs, offline. scripts/gcp_catalog.py writes the table."""

import math
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from rayform.core.machines import Machine, read_catalog
from rayform.spec import Group

CATALOG = Path(__file__).with_name("machines.csv")
LOCAL_SSD_GB = 375

GPU_MODELS = {
    "nvidia-tesla-t4": "T4",
    "nvidia-tesla-p4": "P4",
    "nvidia-tesla-v100": "V100",
    "nvidia-l4": "L4",
    "nvidia-tesla-a100": "A100",
    "nvidia-a100-80gb": "A100-80G",
    "nvidia-h100-80gb": "H100",
    "nvidia-h100-mega-80gb": "H100",
    "nvidia-h200-141gb": "H200",
    "nvidia-b200": "B200",
    "nvidia-rtx-pro-6000": "RTX-PRO-6000",
}
ATTACHABLE = {
    "T4": {1: 48, 2: 48, 4: 96},
    "P4": {1: 24, 2: 48, 4: 96},
    "V100": {1: 12, 2: 24, 4: 48, 8: 96},
}
"""The GPUs that N1 machines take: for each count, the most vCPUs."""
SHUT_DOWN_GPUS = ("nvidia-tesla-k80", "k80", "nvidia-tesla-p100", "p100")
NEED_PROPRIETARY_DRIVER = ("P4", "V100")
"""NVIDIA's open kernel modules, which the default GPU image has, start at the T4's generation."""
SPOT_ONLY = ("a3-highgpu-1g", "a3-highgpu-2g", "a3-highgpu-4g")

_ONE_TO_EIGHT = tuple(range(1, 9))
_LOCAL_SSD_COUNTS: dict[str, dict[int, tuple[int, ...]]] = {
    "n1": {1: (*_ONE_TO_EIGHT, 16, 24)},
    "n2": {2: (1, 2, 4, 8, 16, 24), 12: (2, 4, 8, 16, 24), 22: (4, 8, 16, 24), 42: (8, 16, 24), 82: (16, 24)},
    "n2d": {2: (1, 2, 4, 8, 16, 24), 32: (2, 4, 8, 16, 24), 64: (4, 8, 16, 24), 96: (8, 16, 24)},
    "c2": {4: (1, 2, 4, 8), 16: (2, 4, 8), 30: (4, 8), 60: (8,)},
    "c2d": {2: (1, 2, 4, 8), 32: (2, 4, 8), 56: (4, 8), 112: (8,)},
    "a2": {12: (1, 2, 4, 8), 24: (2, 4, 8), 48: (4, 8), 96: (8,)},
    "g2": {4: (1,), 24: (2,), 32: (1,), 48: (4,), 96: (8,)},
    "g4": {12: (1,), 24: (2,), 48: (4,), 96: (8,), 192: (16,), 384: (32,)},
    "m1": {40: _ONE_TO_EIGHT},
    "m3": {32: (4, 8), 128: (8,)},
}
"""By series, and then from so many vCPUs upwards. From Google's page "About Local SSD disks"."""
_NO_COMPACT_PLACEMENT = ("c4a", "e2", "f1", "g1", "n1", "n4", "n4a", "n4d", "t2a", "t2d", "x4")
_TIER_1_FROM_CPUS = {"n2": 32, "n2d": 48, "c2": 30, "c2d": 32, "c3": 44, "c3d": 30, "c4": 48, "c4a": 32, "c4d": 48}
_TIER_1_FROM_CPUS |= {"m3": 64, "z3": 88}
"""Where in doubt, the larger size: a machine that asks for a tier which it lacks is not launched."""


@dataclass(frozen=True)
class Series:
    name: str

    @classmethod
    def of(cls, machine: str) -> "Series":
        return cls("n1" if machine.startswith("custom-") else machine.split("-")[0])

    def local_ssd_counts(self, cpus: int) -> tuple[int, ...]:
        """How many Local SSDs can be added to a machine of this size."""
        sizes = _LOCAL_SSD_COUNTS.get(self.name, {})
        return next((counts for smallest, counts in reversed(sizes.items()) if cpus >= smallest), ())


def takes_compact_placement(machine: str) -> bool:
    """A series that is newer than this list is left for Compute Engine to judge."""
    series = Series.of(machine).name
    if series.startswith(("ct", "tpu")):
        return False
    return machine.endswith("-metal") if series == "z3" else series not in _NO_COMPACT_PLACEMENT


def takes_tier_1(machine: Machine) -> bool:
    """GPU machines have their full bandwidth without it."""
    return machine.cpus >= _TIER_1_FROM_CPUS.get(Series.of(machine.name).name, math.inf)


def has_fast_network(machine: Machine) -> bool:
    return takes_compact_placement(machine.name) or takes_tier_1(machine)


def is_placed(group: Group) -> bool:
    return group.placement_group or (group.is_placed and all(map(takes_compact_placement, group.machine)))


def architecture(machine: str) -> str:
    return "arm64" if Series.of(machine).name in ("t2a", "c4a", "n4a", "a4x") else "x86_64"


def boot_disk_type(machine: str) -> str:
    """Picks the boot disk's type. From the fourth generation on, machines boot from Hyperdisk only."""
    return "hyperdisk-balanced" if re.match(r"[a-z][4-9]|a3-ultra|ct6e|tpu7x|.*-metal$", machine) else "pd-balanced"


def gpu_type(text: str) -> str | None:
    """Google's name for a GPU, from that name or from a model such as T4."""
    return next((name for name, model in GPU_MODELS.items() if text.lower() in (name, model.lower())), None)


@cache
def catalog() -> dict[str, Machine]:
    return read_catalog(CATALOG)


def known_machine(name: str) -> Machine | None:
    if custom := re.fullmatch(r"(?:\w+-)?custom-(\d+)-(\d+)(?:-ext)?", name):
        return Machine(name, int(custom[1]), int(custom[2]), architecture(name))
    return catalog().get(name)


def equipped(machine: Machine, group: Group) -> Machine:
    """The machine with the group's GPUs and local disks."""
    if group.gpu and not machine.gpus:
        machine = replace(machine, gpus=group.gpu.count, gpu_model=GPU_MODELS.get(gpu_type(group.gpu.type) or "", ""))
    return replace(machine, scratch_gb=machine.scratch_gb + group.local_ssds * LOCAL_SSD_GB)

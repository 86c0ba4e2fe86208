"""Compute Engine's machine types and GPUs, offline. scripts/gcp_catalog.py writes the table."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rayform.render.model import Machine, read_catalog

CATALOG = Path(__file__).with_name("machines.csv")
LOCAL_SSD_GB = 375

GPU_MODELS = {
    "nvidia-tesla-t4": "T4",
    "nvidia-tesla-p4": "P4",
    "nvidia-tesla-p100": "P100",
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
    "P100": {1: 16, 2: 32, 4: 96},
    "V100": {1: 12, 2: 24, 4: 48, 8: 96},
}
"""The GPUs that N1 machines take: for each count, the most vCPUs."""


@dataclass(frozen=True)
class Series:
    name: str

    @classmethod
    def of(cls, machine: str) -> "Series":
        return cls("n1" if machine.startswith("custom-") else machine.split("-")[0])

    @property
    def takes_local_ssds(self) -> bool:
        return self.name in ("n1", "n2", "n2d", "c2", "c2d", "a2", "g2", "g4", "m1", "m3")


def architecture(machine: str) -> str:
    return "arm64" if Series.of(machine).name in ("t2a", "c4a", "n4a", "a4x") else "x86_64"


def boot_disk_type(machine: str) -> str:
    """From the fourth generation on, machines boot from Hyperdisk only."""
    return "hyperdisk-balanced" if re.match(r"[a-z][4-9]|a3-ultra|.*-metal$", machine) else "pd-balanced"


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

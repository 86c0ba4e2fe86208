"""Regenerates components/rayform/gcp/machines.csv: `.venv/bin/python scripts/gcp_catalog.py`.

No library ships Compute Engine's machine types, but their sizes follow from their names.
Types that are left out here are looked up at preview.
"""

from collections.abc import Iterator

from rayform.gcp.catalog import CATALOG, LOCAL_SSD_GB, architecture
from rayform.render.model import Machine, write_catalog

USUAL = {"standard": 4.0, "highmem": 8.0, "highcpu": 2.0}
LEAN = USUAL | {"highcpu": 1.0}

# Series: GiB for each vCPU by kind, and the sizes.
SERIES: dict[str, tuple[dict[str, float], list[int]]] = {
    "n1": ({"standard": 3.75, "highmem": 6.5, "highcpu": 0.9}, [2, 4, 8, 16, 32, 64, 96]),
    "n2": (LEAN, [2, 4, 8, 16, 32, 48, 64, 80, 96]),
    "n2d": (LEAN, [2, 4, 8, 16, 32, 48, 64, 80, 96]),
    "n4": (USUAL, [2, 4, 8, 16, 32, 48, 64, 80]),
    "n4a": (USUAL, [1, 2, 4, 8, 16, 32, 48, 64]),
    "n4d": (USUAL, [2, 4, 8, 16, 32, 48, 64, 80, 96]),
    "e2": (LEAN, [2, 4, 8, 16]),
    "c2": ({"standard": 4.0}, [4, 8, 16, 30, 60]),
    "c2d": (USUAL, [2, 4, 8, 16, 32, 56, 112]),
    "c3": (USUAL, [4, 8, 22, 44, 88, 176]),
    "c3d": ({"standard": 4.0, "highmem": 8.0}, [4, 8, 16, 30, 60, 90, 180, 360]),
    "c4": ({"standard": 3.75, "highmem": 7.75, "highcpu": 2.0}, [4, 8, 16, 24, 32, 48, 96, 144, 192, 288]),
    "c4a": (USUAL, [1, 2, 4, 8, 16, 32, 48, 64, 72]),
    "c4d": ({"standard": 3.875, "highmem": 7.875, "highcpu": 1.875}, [8, 16, 32, 48, 64, 96, 192, 384]),
    "t2a": ({"standard": 4.0}, [1, 2, 4, 8, 16, 32, 48]),
    "t2d": ({"standard": 4.0}, [1, 2, 4, 8, 16, 32, 48, 60]),
}
# Name: vCPUs and GiB.
OTHERS = {
    "e2-medium": (2, 4.0),
    "e2-standard-32": (32, 128.0),
    "e2-highcpu-32": (32, 32.0),
    "n1-standard-1": (1, 3.75),
    "n2-standard-128": (128, 512.0),
    "n2d-standard-128": (128, 512.0),
    "n2d-standard-224": (224, 896.0),
}


def with_gpus() -> Iterator[Machine]:
    def machine(name: str, cpus: int, gib: int, gpus: int, model: str, local_ssds: int = 0) -> Machine:
        return Machine(name, cpus, gib * 1024, "x86_64", gpus, model, local_ssds * LOCAL_SSD_GB)

    for cpus, gpus in {4: 1, 8: 1, 12: 1, 16: 1, 24: 2, 32: 1, 48: 4, 96: 8}.items():
        yield machine(f"g2-standard-{cpus}", cpus, 4 * cpus, gpus, "L4")
    for n in (1, 2, 4, 8):
        yield machine(f"a2-highgpu-{n}g", 12 * n, 85 * n, n, "A100")
        yield machine(f"a2-ultragpu-{n}g", 12 * n, 170 * n, n, "A100-80G", n)
        yield machine(f"a3-highgpu-{n}g", 26 * n, 234 * n, n, "H100", 2 * n)
        yield machine(f"g4-standard-{48 * n}", 48 * n, 180 * n, n, "RTX-PRO-6000")
    yield machine("a2-megagpu-16g", 96, 1360, 16, "A100")
    yield machine("a3-megagpu-8g", 208, 1872, 8, "H100", 16)
    yield machine("a3-edgegpu-8g", 208, 1872, 8, "H100", 16)
    yield machine("a3-ultragpu-8g", 224, 2952, 8, "H200", 32)
    yield machine("a4-highgpu-8g", 224, 3968, 8, "B200", 32)


def machines() -> Iterator[Machine]:
    sized = {
        f"{series}-{kind}-{cpus}": (cpus, cpus * ratio)
        for series, (kinds, sizes) in SERIES.items()
        for kind, ratio in kinds.items()
        for cpus in sizes
    }
    for name, (cpus, gib) in (sized | OTHERS).items():
        yield Machine(name, cpus, int(gib * 1024), architecture(name))
    yield from with_gpus()


if __name__ == "__main__":
    write_catalog(CATALOG, machines())

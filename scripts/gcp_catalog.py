"""Regenerates components/rayform/gcp/machines.csv: `.venv/bin/python scripts/gcp_catalog.py`.

No library ships Compute Engine's machine types, but their sizes follow from their names.
Types that are left out here are looked up at preview: deprecated ones, A4X, and those with a part of a GPU.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

from rayform.core.machines import Machine, write_catalog
from rayform.gcp.catalog import CATALOG, LOCAL_SSD_GB, architecture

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
    "c4n": ({"standard": 3.75, "highmem": 7.75, "highcpu": 2.0}, [4, 8, 16, 24, 48, 96, 192]),
    "c4a": (USUAL, [1, 2, 4, 8, 16, 32, 48, 64, 72]),
    "c4d": ({"standard": 3.875, "highmem": 7.875, "highcpu": 1.875}, [8, 16, 32, 48, 64, 96, 192, 384]),
    "m1": ({"ultramem": 24.025}, [40, 80, 160]),
    "m3": ({"megamem": 15.25, "ultramem": 30.5}, [64, 128]),
    "m4": ({"hypermem": 15.5}, [16, 32, 64]),
    "m4n": ({"hypermem": 15.5}, [16, 32, 64]),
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
    "n2-highmem-128": (128, 864.0),
    "n2d-highcpu-128": (128, 128.0),
    "n2d-highcpu-224": (224, 224.0),
    "e2-micro": (2, 1.0),
    "e2-small": (2, 2.0),
    "f1-micro": (1, 0.6),
    "g1-small": (1, 1.7),
    "c3-standard-192-metal": (192, 768.0),
    "c3-highmem-192-metal": (192, 1536.0),
    "c3-highcpu-192-metal": (192, 512.0),
    "c4-standard-288-metal": (288, 1080.0),
    "c4-highmem-288-metal": (288, 2232.0),
    "c4a-highmem-96-metal": (96, 768.0),
    "c4d-standard-384-metal": (384, 1536.0),
    "c4d-highmem-384-metal": (384, 3072.0),
    "c4d-highcpu-384-metal": (384, 768.0),
    "h3-standard-88": (88, 352.0),
    "h4d-standard-192": (192, 720.0),
    "h4d-highmem-192": (192, 1488.0),
    "m1-megamem-96": (96, 1433.6),
    "m2-hypermem-416": (416, 8832.0),
    "m3-ultramem-32": (32, 976.0),
}
# Series and kind: GiB by vCPUs, where they follow no ratio.
UNEVEN = {
    "c3d-highcpu": {4: 8, 8: 16, 16: 32, 30: 59, 60: 118, 90: 177, 180: 354, 360: 708},
    **{f"{series}-standard": {2: 7} for series in ("c4", "c4n")},
    **{f"{series}-highmem": {2: 15} for series in ("c4", "c4n")},
    **{f"{series}-highcpu": {2: 4} for series in ("c4", "c4n")},
    "c4d-standard": {2: 7, 4: 15},
    "c4d-highmem": {2: 15, 4: 31},
    "c4d-highcpu": {2: 3, 4: 7},
    "m2-megamem": {416: 5888},
    "m2-ultramem": {208: 5888, 416: 11776},
    "m4-megamem": {28: 372, 56: 744, 112: 1488, 224: 2976},
    "m4-ultramem": {56: 1488, 112: 2976, 224: 5952},
    "m4n-megamem": {28: 372, 56: 744, 112: 1488},
    "m4n-ultramem": {56: 1488, 112: 2976},
}
# The types that also come as NAME-lssd: their kinds, and the Local SSDs by vCPUs.
WITH_LOCAL_SSDS = {
    "c3": (["standard"], {4: 1, 8: 2, 22: 4, 44: 8, 88: 16, 176: 32}),
    "c3d": (["standard", "highmem"], {8: 1, 16: 1, 30: 2, 60: 4, 90: 8, 180: 16, 360: 32}),
    "c4": (["standard", "highmem"], {4: 1, 8: 1, 16: 2, 24: 4, 32: 5, 48: 8, 96: 16, 144: 24, 192: 32, 288: 48}),
    "c4a": (["standard", "highmem"], {4: 1, 8: 2, 16: 4, 32: 6, 48: 10, 64: 14, 72: 16}),
    "c4d": (["standard", "highmem"], {8: 1, 16: 1, 32: 2, 48: 4, 64: 6, 96: 8, 192: 16, 384: 32}),
    "h4d": (["highmem"], {192: 10}),
}
# Z3's disks of 3,000 GiB, by vCPUs.
Z3_DISKS = {
    "standardlssd": {14: 1, 22: 2, 44: 3, 88: 6, 176: 12},
    "highlssd": {8: 1, 16: 2, 22: 3, 32: 4, 44: 6, 88: 12},
}
X4_TIB = {480: (6, 8), 960: (12, 16), 1440: (24,), 1920: (32,)}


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
    yield machine("a3-edgegpu-8g-nolssd", 208, 1872, 8, "H100")
    yield machine("a3-ultragpu-8g-nolssd", 224, 2952, 8, "H200")
    yield machine("a4-highgpu-8g", 224, 3968, 8, "B200", 32)


def with_tpus() -> Iterator[Machine]:
    """Those that are a whole slice on one host."""
    for name, cpus, gib, chips, kind in [
        ("ct5lp-hightpu-1t", 24, 48, 1, "v5litepod-1"),
        ("ct5lp-hightpu-4t", 112, 192, 4, "v5litepod-4"),
        ("ct5lp-hightpu-8t", 224, 384, 8, "v5litepod-8"),
        ("ct5p-hightpu-4t", 208, 448, 4, "v5p-8"),
        ("ct6e-standard-1t", 44, 176, 1, "v6e-1"),
        ("ct6e-standard-4t", 180, 720, 4, "v6e-4"),
        ("ct6e-standard-8t", 180, 1440, 8, "v6e-8"),
        ("tpu7x-standard-4t", 224, 960, 4, "v7x-8"),
    ]:
        yield Machine(name, cpus, gib * 1024, tpus=chips, tpu_type=kind)


def with_local_ssds(plain: Mapping[str, Machine]) -> Iterator[Machine]:
    for series, (kinds, sizes) in WITH_LOCAL_SSDS.items():
        for kind, (cpus, disks) in product(kinds, sizes.items()):
            base = plain[f"{series}-{kind}-{cpus}"]
            yield replace(base, name=f"{base.name}-lssd", scratch_gb=disks * LOCAL_SSD_GB)
    for kind in ("standard", "highmem"):
        yield replace(plain[f"c4-{kind}-288"], name=f"c4-{kind}-288-lssd-metal", scratch_gb=6 * 3000)
    for ending, sizes in Z3_DISKS.items():
        for cpus, disks in sizes.items():
            yield Machine(f"z3-highmem-{cpus}-{ending}", cpus, cpus * 8 * 1024, scratch_gb=disks * 3000)
    yield Machine("z3-highmem-192-highlssd-metal", 192, 1536 * 1024, scratch_gb=12 * 6000)


def machines() -> Iterator[Machine]:
    sized = {
        f"{series}-{kind}-{cpus}": (cpus, cpus * ratio)
        for series, (kinds, sizes) in SERIES.items()
        for kind, ratio in kinds.items()
        for cpus in sizes
    }
    sized |= {f"{start}-{cpus}": (cpus, gib) for start, sizes in UNEVEN.items() for cpus, gib in sizes.items()}
    sized |= {f"x4-{cpus}-{tib}t-metal": (cpus, tib * 1024) for cpus, sizes in X4_TIB.items() for tib in sizes}
    plain = {
        name: Machine(name, cpus, int(gib * 1024), architecture(name)) for name, (cpus, gib) in (sized | OTHERS).items()
    }
    yield from plain.values()
    yield from with_local_ssds(plain)
    yield from with_gpus()
    yield from with_tpus()


if __name__ == "__main__":
    write_catalog(CATALOG, machines())

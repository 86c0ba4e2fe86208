"""The Cloud TPU API's names, such as v6e-4, and the Compute Engine machines that stand for them."""

import math
import re

from rayform.core.machines import Machine
from rayform.gcp.catalog import catalog

SLICE = re.compile(r"(?:tpu-?)?(v[2-4]|v5e|v5litepod|v5p|v6e|v?7x)-(\d{1,5})", re.IGNORECASE)
NEAREST = "ct6e-standard-4t"
_COUNT_CORES = ("v2", "v3", "v4", "v5p", "v7x")
"""The others count chips."""
_MOST_ON_A_HOST = 8


def slice_name(version: str, topology: str) -> str:
    """From the API's other way to say it, such as V5P and 2x2x1."""
    version = version.lower().replace("_", "")
    chips = math.prod(map(int, re.findall(r"\d{1,3}", topology)[:3]))
    return f"{version}-{chips * (2 if version in _COUNT_CORES else 1)}"


def machine_for(name: str) -> Machine | None:
    found = SLICE.fullmatch(name)
    kind = found and f"{ {'v5e': 'v5litepod', '7x': 'v7x'}.get(found[1].lower(), found[1].lower()) }-{found[2]}"
    return next((each for each in catalog().values() if each.tpu_type == kind), None)


def too_many_hosts(name: str) -> tuple[str, str] | None:
    """The cause and the fix, for a slice that spans several hosts."""
    if not (found := SLICE.fullmatch(name)) or int(found[2]) <= _MOST_ON_A_HOST:
        return None
    cause = (
        f"{name} is a multi-host TPU slice, which is not supported: Ray's autoscaler counts each host as a node, and"
        " could delete the whole slice when one is idle"
    )
    return cause, "use a single-host machine such as ct6e-standard-8t, or GKE for slices"


def not_a_machine(name: str) -> tuple[str, str] | None:
    """The cause and the fix, for one of the API's names where a machine type belongs."""
    if not SLICE.fullmatch(name):
        return None
    if machine := machine_for(name):
        return f"{name} is the Cloud TPU API's name", f"set machine to {machine.name}"
    return too_many_hosts(name) or (
        f"Compute Engine has no machine for a {name}",
        f"use a newer TPU, such as {NEAREST}",
    )

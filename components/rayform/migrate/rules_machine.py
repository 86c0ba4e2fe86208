"""What a node type asks of a machine that the machine does not have, on any cloud."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rayform.core.machines import Machine, lacking, shm_size_mib, wrong_processor
from rayform.migrate.ray_file import START_LISTS, NodeTypeEntry, RayFile
from rayform.spec.findings import Finding, error

_REFUSED_ABOVE_MIB = 10**10 / 2**20
"""A smaller store that does not fit is put on the disk, with a warning."""


def machine_findings(file: RayFile, node_type: NodeTypeEntry, machine: Machine) -> Iterator[Finding]:
    resources, image = node_type.entry["resources"], file.image_of(node_type)
    promised = {each.name: each.number(0) for each in resources.children()}
    yield from (replace(each, key=(*resources.key, *each.key)) for each in lacking(machine, promised))
    yield from wrong_processor(image.key, image.text, machine)
    options = [leaf.text for owner in (file.docker, node_type.entry["docker"]) for leaf in owner.leaves()]
    shared = shm_size_mib(options) if image else None if file.mentions("/dev/shm") else machine.memory_mib / 2
    for part in file.root[START_LISTS[not node_type.is_head]].children():
        store = re.search(r"--object-store-memory[= ](\d{1,18})\b", part.text)
        if (
            store
            and shared
            and int(store[1]) / 2**20 > max(shared, _REFUSED_ABOVE_MIB)
            and "plasma-dir" not in part.text
        ):
            cause = (
                f"the object store is larger than the {shared / 1024:.0f} GiB of shared memory, so `ray start` fails"
            )
            yield error(part.key, cause, f"lower it for {machine.name}, or enlarge /dev/shm")

"""What a preview asks Compute Engine before anything is made."""

from collections.abc import Iterator
from functools import cache

import pulumi
import pulumi_gcp as gcp

from rayform.core.machines import Machine
from rayform.gcp import checks, config
from rayform.gcp.catalog import GPU_MODELS, LOCAL_SSD_GB, architecture, known_machine
from rayform.spec import ClusterSpec, Finding, group_key


@cache
def offered(project: str, zone: str, parent: pulumi.Resource) -> dict[str, Machine] | None:
    """The zone's machine types. None if it cannot be asked, as in a project whose API this stack will enable."""
    try:
        found = gcp.compute.get_machine_types(project=project, zone=zone, opts=pulumi.InvokeOptions(parent=parent))
    except Exception:  # Pulumi raises no narrower type.
        return None
    machines = {}
    for each in found.machine_types:
        gpu = next(iter(each.accelerators or ()), None)
        machines[each.name] = Machine(
            name=each.name,
            cpus=int(each.guest_cpus),
            memory_mib=int(each.memory_mb),
            architecture=architecture(each.name),
            gpus=int(gpu.guest_accelerator_count) if gpu else 0,
            gpu_model=GPU_MODELS.get(gpu.guest_accelerator_type, gpu.guest_accelerator_type) if gpu else "",
            scratch_gb=sum(int(disks.partition_count) for disks in each.bundled_local_ssds or ()) * LOCAL_SSD_GB,
        )
    return machines


def find_machine(spec: ClusterSpec, parent: pulumi.Resource, name: str) -> Machine | None:
    settings = config.settings(spec)
    return known_machine(name) or (offered(settings.project, settings.zone, parent) or {}).get(name)


def check_live(spec: ClusterSpec, parent: pulumi.Resource) -> Iterator[Finding]:
    settings = config.settings(spec)
    in_zone = offered(settings.project, settings.zone, parent)
    found = checks.check(spec, lambda name: find_machine(spec, parent, name))
    yield from (each for each in found if not (in_zone and each.key == ("gcp", "zone")))  # It is newer than our table.
    for name, group in spec.groups.items():
        for machine in group.machine:
            if in_zone and machine not in in_zone and known_machine(machine) and "custom-" not in machine:
                yield Finding(group_key(name, "machine"), f"{machine} is not offered in {settings.zone}", "change one")

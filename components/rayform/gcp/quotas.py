"""Compute Engine's quotas."""

import re
from collections.abc import Mapping

from rayform.core.machines import Choice
from rayform.gcp.catalog import LOCAL_SSD_GB, Series, boot_disk_type, equipped, known_machine
from rayform.gcp.config import settings
from rayform.spec import ClusterSpec


def surely_used(spec: ClusterSpec, choice: Choice) -> dict[str, int]:
    """Leaves out a spot machine's CPUs, GPUs and local disks, whose quota depends on what has been granted."""
    used = quotas_used(spec, choice, {})
    return {metric: amount for metric, amount in used.items() if not (choice.spot and re.search("PUS|LOCAL", metric))}


def quotas_used(spec: ClusterSpec, choice: Choice, limits: Mapping[str, float]) -> dict[str, int]:
    """What one node counts against each quota."""
    group = spec.groups[choice.group]
    used = {"INSTANCES": 1, "IN_USE_ADDRESSES": int(not settings(spec).network.private)}
    if boot_disk_type(choice.machine) == "pd-balanced":
        used["SSD_TOTAL_GB"] = group.disk_gb
    if not (plain := known_machine(choice.machine)) or plain.tpus:  # The region does not list the quotas for TPUs.
        return used

    def counted_by(usual: str, for_spot: str) -> str:
        # Spot machines count as others do until the project is granted a quota for them.
        return for_spot if choice.spot and limits.get(for_spot) else usual

    machine, series = equipped(plain, group), Series.of(choice.machine).name.upper()
    cpus = "CPUS" if series in ("E2", "F1", "G1", "N1") else f"{series}_CPUS"
    gpus = f"NVIDIA_{machine.gpu_model.replace('-80G', '-80GB').replace('-', '_')}_GPUS"
    return used | {
        counted_by(cpus, "PREEMPTIBLE_CPUS"): machine.cpus,
        "CPUS_ALL_REGIONS": machine.cpus,
        counted_by(gpus, f"PREEMPTIBLE_{gpus}"): machine.gpus,
        "GPUS_ALL_REGIONS": machine.gpus,
        counted_by("LOCAL_SSD_TOTAL_GB", "PREEMPTIBLE_LOCAL_SSD_GB"): group.local_ssds * LOCAL_SSD_GB,
    }

"""The mistakes in a GCP spec that show without asking Google."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from rayform.core.cost import Estimate, caps_of, group_limits
from rayform.core.machines import (
    Machine,
    built_for,
    check_fast_network,
    check_machines,
    closest_machine,
    wrong_processor,
)
from rayform.gcp import api_schema, prices, tpus
from rayform.gcp.catalog import (
    ATTACHABLE,
    GPU_MODELS,
    NEED_PROPRIETARY_DRIVER,
    SHUT_DOWN_GPUS,
    SPOT_ONLY,
    Series,
    catalog,
    equipped,
    gpu_type,
    has_fast_network,
    known_machine,
    takes_compact_placement,
)
from rayform.gcp.names import is_public_image
from rayform.spec import ClusterSpec, Finding, Group, Key, group_key
from rayform.spec.findings import did_you_mean, warning
from rayform.spec.values import is_output

GPU_IMAGE_GB = 100
OWN_METADATA = ("ssh-keys", "enable-oslogin", "block-project-ssh-keys")
OWNED_KEYS = {
    "machineType": "use machine",
    "guestAccelerators": "use gpu",
    "serviceAccounts": "use gcp.identity",
    "networkInterfaces": "use gcp.network",
    "name": "remove it",
    "zone": "use gcp.zone",
    "deletionProtection": "destroy could not remove the node",
}


def check(spec: ClusterSpec, find_machine: Callable[[str], Machine | None] = known_machine) -> Iterator[Finding]:
    assert spec.gcp
    if fault := unknown_zone(spec.gcp.zone):
        yield Finding(("gcp", "zone"), *fault)
    for path, mount in spec.mounts.items():
        if mount.filestore and spec.gcp.network.subnet is None:
            cause = "Filestore can be reached only from its own network, and the cluster gets a new one"
            yield Finding(("mounts", path), cause, "set gcp.network.subnet to a subnet of its network")
    if spec.budget.is_set:
        estimate = Estimate.of(group_limits(spec), prices.prices(prices.billables(spec)))
        yield from (*estimate.too_dear(caps_of(spec)), *estimate.unpriced(caps_of(spec)))
    for access in ("read", "write"):
        if is_output(getattr(spec.buckets, access)):
            yield Finding(("buckets", access), "on GCP, each item may be an Output, but not the whole list")
    for name, group in spec.groups.items():
        key = group_key(name)
        if misplaced := list(_misplaced_tpus(key, group)):
            yield from misplaced
            continue
        found = {each: machine for each in group.machine if (machine := find_machine(each))}
        with_gpus = {each: equipped(machine, group) for each, machine in found.items()}
        yield from check_machines(spec, name, with_gpus.get, unknown_machine)
        yield from check_fast_network(name, group, list(found.values()), has_fast_network)
        for machine in found.values():
            yield from check_vm_image((*key, "vm_image"), group.vm_image, machine)
            yield from check_gpu((*key, "gpu"), group, machine)
            yield from _check_disks(key, group, machine)
            yield from _check_scheduling(key, group, machine.name)
        if not re.fullmatch(r"[a-z][\w/-]*", group.capacity_reservation or "none"):
            yield Finding((*key, "capacity_reservation"), f"{group.capacity_reservation!r} is not a reservation's name")
        yield from _check_node_config((*key, "node_config"), group)


def unknown_zone(zone: str) -> tuple[str, str] | None:
    if (region := zone.rpartition("-")[0]) not in prices.regions():
        hint = f"{did_you_mean(region, prices.regions())} If it is new, upgrade rayform".strip()
        return f"Compute Engine has no region {region}", hint
    return (f"{region} has no zone a", f"use {region}-b") if zone in ("us-east1-a", "europe-west1-a") else None


def unknown_machine(name: str) -> tuple[str, str]:
    if fault := tpus.not_a_machine(name):
        return fault
    hint = closest_machine(name, catalog()) or "name a type such as n2-standard-8"
    return f"{name!r} is not a known Compute Engine type", hint


def check_vm_image(key: Key, image: object, machine: Machine) -> Iterator[Finding]:
    """Google's own images say so in their names if they are for Arm."""
    if isinstance(image, str):
        is_googles = is_public_image(image) and "-public/" not in image
        yield from wrong_processor(key, image, machine, built_for(image) or ("x86_64" if is_googles else None))


def _misplaced_tpus(key: Key, group: Group) -> Iterator[Finding]:
    named: dict[Key, object] = {
        ("node_config", each): group.node_config[each]
        for each in ("acceleratorType", "acceleratorConfig")
        if each in group.node_config
    }
    if group.gpu and (tpus.SLICE.fullmatch(group.gpu.type) or group.gpu.type.lower().startswith("tpu")):
        named["gpu",] = group.gpu.type
    for place, name in named.items():
        fault = tpus.not_a_machine(str(name)) or (
            "a TPU is a machine type",
            f"set machine to one such as {tpus.NEAREST}",
        )
        yield Finding((*key, *place), *fault)


def check_gpu(key: Key, group: Group, machine: Machine) -> Iterator[Finding]:
    if not group.gpu:
        return
    name, count = gpu_type(group.gpu.type), group.gpu.count
    if group.gpu.type.lower() in SHUT_DOWN_GPUS:
        yield Finding(
            key, f"{group.gpu.type!r} was shut down on Compute Engine", "use machine g2-standard-8, with an L4"
        )
        return
    if not name:
        hint = did_you_mean(group.gpu.type, GPU_MODELS) or f"the types are {', '.join(GPU_MODELS)}"
        yield Finding(key, f"{group.gpu.type!r} is not a GPU type", hint)
        return
    model = GPU_MODELS[name]
    if machine.gpus:
        if (model, count) != (machine.gpu_model, machine.gpus):
            yield Finding(key, f"{machine.name} comes with {machine.gpus} x {machine.gpu_model}", "remove gpu")
    elif model not in ATTACHABLE:
        built_in = [each for each in catalog().values() if each.gpu_model == model]
        best = min(built_in, key=lambda each: (abs(each.gpus - count), each.cpus))
        instead = f"{best.name} with spot: true" if best.name in SPOT_ONLY else best.name
        yield Finding(key, f"{model} cannot be attached to {machine.name}", f"use machine {instead}, and remove gpu")
    elif Series.of(machine.name).name != "n1":
        yield Finding(key, f"{model} fits N1 machines only, not {machine.name}", "use one such as n1-standard-8")
    elif count not in ATTACHABLE[model]:
        yield Finding(key, f"a machine takes {', '.join(map(str, ATTACHABLE[model]))} of {model}, not {count}")
    elif machine.cpus > ATTACHABLE[model][count]:
        most = ATTACHABLE[model][count]
        yield Finding(key, f"{count} x {model} fits at most {most} vCPUs, and {machine.name} has {machine.cpus}")
    elif model in NEED_PROPRIETARY_DRIVER and group.vm_image is None:
        fix = "set vm_image to an image with NVIDIA's proprietary ones, or use machine g2-standard-8, with an L4"
        yield Finding(key, f"the default image's open kernel modules cannot drive {model}", fix)


def _check_scheduling(key: Key, group: Group, machine: str) -> Iterator[Finding]:
    if group.placement_group and not takes_compact_placement(machine):
        fix = "remove it, or use a series such as N2, C3 or G2"
        yield Finding((*key, "placement_group"), f"Compute Engine has no compact placement for {machine}", fix)
    own = group.node_config.get("scheduling")
    if (
        machine in SPOT_ONLY
        and not (group.spot or group.capacity_reservation)
        and not (isinstance(own, dict) and "provisioningModel" in own)
    ):
        yield Finding((*key, "machine"), f"{machine} is not sold on demand", "set spot: true, or use a3-highgpu-8g")


def _check_local_ssds(key: Key, group: Group, machine: Machine) -> Iterator[Finding]:
    name, counts = machine.name, Series.of(machine.name).local_ssd_counts(machine.cpus)
    if group.gpu and gpu_type(group.gpu.type) == "nvidia-tesla-t4":
        name, counts = f"{name} with a T4", tuple(count for count in counts if count <= 16)
    if machine.scratch_gb or not counts:
        cause = "comes with its own" if machine.scratch_gb else "takes none"
        yield Finding(key, f"{machine.name} {cause}", "remove it, or choose another type")
    elif group.local_ssds not in counts:
        listed = " or ".join(filter(None, [", ".join(map(str, counts[:-1])), str(counts[-1])]))
        yield Finding(key, f"{name} takes {listed}, not {group.local_ssds}")


def _check_disks(key: Key, group: Group, machine: Machine) -> Iterator[Finding]:
    if group.local_ssds:
        yield from _check_local_ssds((*key, "local_ssds"), group, machine)
    smallest = GPU_IMAGE_GB if (machine.gpus or group.gpu) and group.vm_image is None else 10
    if group.disk_gb < smallest:
        yield Finding((*key, "disk_gb"), f"{group.disk_gb} is too small for the image", f"use {smallest} or more")


def _check_node_config(key: Key, group: Group) -> Iterator[Finding]:
    for name in sorted(group.node_config.keys() & OWNED_KEYS.keys()):
        yield Finding((*key, name), "is rayform's to set", OWNED_KEYS[name])
    raw = {
        name: value for name, value in group.node_config.items() if name not in (*OWNED_KEYS, "sourceInstanceTemplate")
    }
    faults = list(api_schema.faults(raw, {"$ref": "Instance"}, key)) if raw else []
    for place, fix in faults:
        yield Finding(place, "Compute Engine's API does not take this as it is written", fix)
    if not faults:
        yield from _clashes(key, raw, group)


def _clashes(key: Key, raw: dict[str, Any], group: Group) -> Iterator[Finding]:
    ours: dict[Key, str] = {}
    for index, disk in enumerate(raw.get("disks") or ()):
        if (disk or {}).get("boot"):
            ours["disks", index] = "use disk_gb and vm_image for the boot disk"
        elif (disk or {}).get("initializeParams") and not disk.get("autoDelete"):
            yield warning((*key, "disks", index), "every node leaves this disk behind", "set autoDelete: true")
    for index, item in enumerate((raw.get("metadata") or {}).get("items") or ()):
        if (item or {}).get("key") in OWN_METADATA:
            ours["metadata", "items", index] = "remove it"
    ours |= {("labels", name): "rename it" for name in raw.get("labels") or () if name.startswith(("ray-", "rayform-"))}
    scheduling = raw.get("scheduling") or {}
    if scheduling.get("preemptible") or (group.spot and scheduling.get("provisioningModel", "SPOT") != "SPOT"):
        ours["scheduling",] = "choose the market with spot alone"
    if group.fast_network and "networkPerformanceConfig" in raw:
        ours["networkPerformanceConfig",] = "keep fast_network alone"
    if group.capacity_reservation and "reservationAffinity" in raw:
        ours["reservationAffinity",] = "keep capacity_reservation alone"
    yield from (Finding((*key, *path), "clashes with what rayform sets", fix) for path, fix in ours.items())

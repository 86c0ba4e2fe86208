"""A node type on Compute Engine, as the keys of a group."""

import re
from typing import Any

from rayform.core.machines import Machine
from rayform.gcp import checks, tpus
from rayform.gcp.catalog import equipped, known_machine
from rayform.gcp.names import is_public_image
from rayform.migrate.gcp.rules import RAYS_OWN_KEYS, RETIRED_IMAGE, gpu_of, is_spot, last_part, scheduling_of, tpu_of
from rayform.migrate.gcp.settings import labels_of, shared_labels
from rayform.migrate.import_notes import ImportNotes
from rayform.migrate.ray_file import NodeTypeEntry, Part, RayFile, SpecKeys
from rayform.spec import Group
from rayform.spec.credentials import holds_credential

_SET_BY_THE_MARKET = (
    "preemptible",
    "provisioningModel",
    "onHostMaintenance",
    "instanceTerminationAction",
    "automaticRestart",
)
_TRANSLATED = ("disks", "scheduling", "metadata", "labels", "resources", "serviceAccount")
_WITH_A_FRAMEWORK = re.compile(r"(deeplearning-platform-release|ml-images)/.*(tf|pytorch|rapids)")


def is_prepared(group: SpecKeys) -> bool:
    image = str(group.get("vm_image") or "")
    return bool(image) and not is_public_image(image)


def group(file: RayFile, node_type: NodeTypeEntry, notes: ImportNotes) -> tuple[SpecKeys, Machine | None]:
    if name := tpu_of(node_type):
        return _tpu_group(file, node_type, name, notes)
    node, gpu = node_type.config, gpu_of(node_type)
    settings: dict[str, Any] = {"machine": last_part(node["machineType"]) or "<machine type>"}
    for key in ("machineType", "guestAccelerators", "labels"):
        notes.take(node[key])
    machine = known_machine(settings["machine"])
    settings |= {"gpu": gpu and gpu.model_dump(), "spot": is_spot(node_type) or None}
    raw = _disks(node["disks"], settings, notes, has_gpus=bool(gpu or (machine and machine.gpus)))
    for name, part in scheduling_of(node_type).items() if node["scheduling"] else ():
        notes.take(part)
        if name == "preemptible" and part:
            notes.remark(part, "became spot: the same price, no 24-hour limit, and deleted when preempted")
        elif name not in _SET_BY_THE_MARKET:
            notes.todo(part, f"scheduling has {name}, which was left out; put it in node_config, or use shutdown.after")
    if items := _metadata(node["metadata"]["items"], bool(settings.get("vm_image")), notes):
        raw["metadata"] = {"items": items}
    if own := {key: value for key, value in labels_of(node_type).items() if key not in shared_labels(file)}:
        raw["labels"] = own
        notes.remark(
            node["labels"], f"{', '.join(own)} differs between the node types, so it is in the group's node_config"
        )
    handled = (*checks.OWNED_KEYS, *RAYS_OWN_KEYS, *_TRANSLATED)
    raw |= {part.name: notes.take(part) for part in node.children() if part.name not in handled}
    added = Group.model_construct(gpu=gpu, local_ssds=settings.get("local_ssds", 0))
    return settings | {"node_config": raw}, machine and equipped(machine, added)


def _tpu_group(
    file: RayFile, node_type: NodeTypeEntry, name: str, notes: ImportNotes
) -> tuple[SpecKeys, Machine | None]:
    """Ray used the Cloud TPU API, whose settings have other names and shapes."""
    node, machine = node_type.config, tpus.machine_for(name)
    named = node["acceleratorConfig"] or node["acceleratorType"]
    if machine:
        notes.remark(named, f"became {machine.name}, which is the same TPU as an ordinary instance")
    else:
        machine = known_machine(tpus.NEAREST)
        notes.todo(
            named, f"Compute Engine has no machine for a {name}; check that {tpus.NEAREST} suits you and the zone"
        )
    if re.search(r"-(tf|pt)-", node["runtimeVersion"].text):
        notes.todo(node["runtimeVersion"], "that runtime's framework is not installed now; list it under software.pip")
    notes.drop(node["runtimeVersion"], "Google's image for TPUs is used")
    if node["schedulingConfig"]["reserved"]:
        notes.todo(node["schedulingConfig"]["reserved"], "name the TPU's reservation in capacity_reservation")
    markets = [notes.take(node["schedulingConfig"][key]) for key in ("preemptible", "spot")]
    notes.take(node["labels"])
    raw = {"labels": {key: value for key, value in labels_of(node_type).items() if key not in shared_labels(file)}}
    settings = {"machine": machine and machine.name, "spot": any(markets) or None}
    return settings | {"node_config": raw if raw["labels"] else {}}, machine


def _metadata(items: Part, keeps_its_image: bool, notes: ImportNotes) -> list[Any]:
    kept = []
    for item in items.children():
        if item["key"].text in checks.OWN_METADATA:
            notes.drop(item, "rayform sets it")
        elif item["key"].text == "install-nvidia-driver" and not keeps_its_image:
            notes.drop(item, "the default GPU image has the driver")
        elif holds_credential(str(item.value)):
            notes.todo(item, "a metadata item was left out, as it holds a credential; use software.secrets")
        else:
            notes.take(item)
            kept.append({"key": item["key"].text, "value": item["value"].text})
    return kept


def _disks(disks: Part, settings: dict[str, Any], notes: ImportNotes, has_gpus: bool) -> dict[str, Any]:
    """Adds the boot disk and the local ones to the settings, and returns what is left for node_config."""
    more = []
    for disk in disks.children():
        notes.take(disk)
        image, size = disk["initializeParams"]["sourceImage"], disk["initializeParams"]["diskSizeGb"]
        if disk["type"].text == "SCRATCH":
            settings["local_ssds"] = settings.get("local_ssds", 0) + 1
        elif not disk["boot"]:
            more.append(disk.value)
        else:
            settings["disk_gb"] = size.value
            notes.drop(disk["initializeParams"]["diskType"], "the boot disk is of the balanced kind")
            if _WITH_A_FRAMEWORK.search(image.text):
                fix = "list those that you need under software.pip"
                notes.todo(image, f"Ray now runs in an environment of its own, without the image's libraries; {fix}")
            if RETIRED_IMAGE.search(image.text):
                notes.drop(image, "Google has retired it, so a current image is used")
            else:
                settings["vm_image"] = image.value
            if has_gpus and not settings.get("vm_image") and size.number(checks.GPU_IMAGE_GB) < checks.GPU_IMAGE_GB:
                settings["disk_gb"] = checks.GPU_IMAGE_GB
                notes.remark(size, f"became {checks.GPU_IMAGE_GB}, to fit the GPU image")
    return {"disks": more} if more else {}

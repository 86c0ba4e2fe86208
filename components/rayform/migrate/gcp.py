"""The GCP part of a hand-written Ray cluster file: its faults, and its meaning in a spec."""

import re
from collections.abc import Iterator
from typing import Any

from rayform.core.machines import Machine
from rayform.core.names import MAX_CLUSTER_NAME
from rayform.gcp import api_schema, checks, config
from rayform.gcp.catalog import catalog, gpu_type, known_machine
from rayform.migrate.import_notes import ImportNotes
from rayform.migrate.ray_file import NodeTypeEntry, Part, RayFile, SpecKeys, is_placeholder
from rayform.migrate.shell import holds_credential
from rayform.spec import Group
from rayform.spec.findings import Finding, did_you_mean, dotted, error, warning
from rayform.spec.gcp import Gpu

DEFAULT_HEAD_TYPE = "ray_head_default"
SDK_PACKAGE = config.AUTOSCALER_SDK
RAY_DETECTS_RESOURCES = False

_RETIRED_IMAGE = re.compile(
    r"(deeplearning-platform-release|ml-images)/.*(common-cpu|common-cu1(0\d|1\d|2[0-4])|latest-gpu|debian-1[01])"
)
_RAYS_ACCOUNT = "ray-autoscaler-sa-v1"
_RAYS_OWN_KEYS = ("networkConfig", "sourceInstanceTemplate")
_OWN_METADATA = ("ssh-keys", "enable-oslogin", "block-project-ssh-keys", "install-nvidia-driver")


def _is_tpu(node_type: NodeTypeEntry) -> bool:
    return bool(node_type.config["acceleratorType"] or node_type.config["acceleratorConfig"])


def _last(part: Part) -> str:
    return part.text.rpartition("/")[2]


def _scheduling(node_type: NodeTypeEntry) -> dict[str, Part]:
    """Reads `scheduling`, also where it is a list, as in Ray's own examples."""
    return {leaf.name: leaf for leaf in node_type.config["scheduling"].leaves()}


def _gpu(node_type: NodeTypeEntry) -> Gpu | None:
    card = node_type.config["guestAccelerators"][0]
    return Gpu(type=_last(card["acceleratorType"]), count=max(1, card["acceleratorCount"].number(1))) if card else None


def findings(file: RayFile) -> Iterator[Finding]:
    provider, name = file.provider, file.root["cluster_name"]
    zone, region = provider["availability_zone"], provider["region"]
    if (
        name.text
        and not is_placeholder(name.text)
        and not re.fullmatch(rf"[a-z0-9-]{{1,{MAX_CLUSTER_NAME}}}", name.text)
    ):
        yield error(
            name.key,
            f"the nodes' names are made from {name.text!r}, and Compute Engine refuses them",
            f"use up to {MAX_CLUSTER_NAME} lower-case letters, digits and -",
        )
    if not provider["project_id"]:
        yield error(provider["project_id"].key, "Ray stops when no project is given", "name the project")
    if not is_placeholder(zone.text + region.text) and zone.text.rpartition("-")[0] != region.text:
        yield error(
            zone.key,
            f"{zone.text!r} is not a zone in {region.text!r}",
            "name one zone and its region, like us-east1-c and us-east1",
        )
    if provider["type"].text == "gcp":
        yield warning(
            provider["type"].key,
            f"`ray up` and `ray down` grant {_RAYS_ACCOUNT} admin roles on the whole project",
            "rayform's YAML avoids that",
        )
    if provider["cache_stopped_nodes"]:
        yield warning(
            provider["cache_stopped_nodes"].key,
            "stopped nodes keep billing for disks, and come back with old settings",
            "set it to false",
        )
    for each in file.node_types:
        if each.entry.is_set and not re.fullmatch(r"[a-z0-9_-]{1,63}", each.name):
            yield error(
                each.entry.key,
                f"the name {each.name!r} becomes a label, and Compute Engine refuses it",
                "use lower-case letters, digits, - and _",
            )
        if not _is_tpu(each):
            yield from _request_findings(file, each)
            yield from _machine_findings(each)


def _request_findings(file: RayFile, node_type: NodeTypeEntry) -> Iterator[Finding]:
    node = node_type.config
    request = {part.name: part.value for part in node.children() if part.name not in _RAYS_OWN_KEYS}
    for key, fix in api_schema.faults(request, {"$ref": "Instance"}, node.key):
        yield error(
            key,
            f"Compute Engine's API does not take {dotted(key[len(node.key) :])} as written, so it is refused or lost",
            fix,
        )
    for disk in node["disks"].children():
        image = disk["initializeParams"]["sourceImage"]
        if _RETIRED_IMAGE.search(image.text):
            yield (error if "/family/" in image.text else warning)(
                image.key, f"Google has retired the image {_last(image)}", "use a current one"
            )
        if disk["initializeParams"] and not disk["autoDelete"]:
            yield warning(disk.key, "every node leaves this disk behind", "set autoDelete: true")
    account = node["serviceAccounts"][0]["email"]
    if not node_type.is_head and not account and not node["sourceInstanceTemplate"]:
        yield warning(
            node.key,
            "these workers have no identity, so they can reach no bucket or registry",
            "give them serviceAccounts",
        )
    elif not node_type.is_head and _RAYS_ACCOUNT in account.text:
        yield warning(
            account.key,
            f"as {_RAYS_ACCOUNT}, every task can administer the whole project",
            "give workers an account of their own",
        )
    if file.root["auth"]["ssh_private_key"] and "ssh-keys" not in str(node["metadata"].value):
        yield warning(
            node.key,
            "with auth.ssh_private_key Ray installs no key, so SSH works only if the project has it",
            "add ssh-keys to metadata",
        )


def _machine_findings(node_type: NodeTypeEntry) -> Iterator[Finding]:
    node, resources, gpu = node_type.config, node_type.entry["resources"], _gpu(node_type)
    name = node["machineType"]
    machine = known_machine(_last(name))
    if not machine:
        if not is_placeholder(name.text):
            is_plausible = re.fullmatch(
                r"[a-z]\d\w*-(standard|high\w+|\w+mem|\w+gpu|micro|small)(-\d+g?)?(-\w+)*", _last(name)
            )
            yield (warning if is_plausible else error)(
                name.key,
                f"rayform does not know the type {_last(name)!r}",
                did_you_mean(_last(name), catalog()) or "check it",
            )
        return
    yield from checks.check_gpu(node["guestAccelerators"].key, Group(gpu=gpu), machine)
    scheduling, gpus = _scheduling(node_type), gpu.count if gpu else machine.gpus
    if gpu and "TERMINATE" not in (part.text for part in scheduling.values()) and not _is_spot(node_type):
        yield error(
            node["scheduling"].key,
            "a machine with GPUs cannot migrate, so Compute Engine refuses it",
            "set onHostMaintenance: TERMINATE",
        )
    if _is_spot(node_type) and "DELETE" not in (part.text for part in scheduling.values()):
        yield warning(
            node["scheduling"].key,
            "a preempted node is only stopped; Ray forgets it, and its disk bills",
            "use provisioningModel: SPOT with instanceTerminationAction: DELETE",
        )
    if resources["GPU"].number(0) > gpus:
        yield error(
            resources["GPU"].key,
            f"the node has {gpus} GPU(s), not {resources['GPU'].value}, but Ray sends GPU tasks there",
            "attach one, or remove it",
        )
    elif gpus and not resources["GPU"].is_set and not node_type.is_head and node_type.entry.is_set:
        yield error(
            resources.key, "Ray detects no resources on GCP, so no GPU task scales this type", f"add GPU: {gpus}"
        )
    if resources["CPU"].number(0) > machine.cpus:
        yield warning(
            resources["CPU"].key,
            f"{machine.name} has {machine.cpus} CPUs, not {resources['CPU'].value}, so it is overloaded",
            f"use {machine.cpus}",
        )


def _is_spot(node_type: NodeTypeEntry) -> bool:
    scheduling = _scheduling(node_type)
    return bool(scheduling.get("preemptible")) or any(part.text == "SPOT" for part in scheduling.values())


def section(file: RayFile, notes: ImportNotes) -> SpecKeys:
    if tpus := [each for each in file.node_types if _is_tpu(each)]:
        raise file.document.error(Finding(each.config.key, *checks.NO_TPUS) for each in tpus)
    notes.take(file.provider["region"])
    project = notes.take(file.provider["project_id"]) or "<project id>"
    settings: dict[str, Any] = {"project": project, "zone": notes.take(file.provider["availability_zone"]) or "<zone>"}
    identity: dict[str, str] = {}
    network: dict[str, Any] = {}
    labels: dict[str, Any] = {}
    for each in file.node_types:
        account, interface = each.config["serviceAccounts"][0]["email"], each.config["networkInterfaces"][0]
        if _RAYS_ACCOUNT in account.text:
            notes.drop(each.config["serviceAccounts"], "that account administers the project; the cluster gets its own")
        elif account:
            differs = (
                identity.setdefault("head_account" if each.is_head else "worker_account", account.text) != account.text
            )
            if differs:
                notes.drop(each.config["serviceAccounts"], "all workers share one account")
            else:
                notes.take(each.config["serviceAccounts"])
        if subnet := interface["subnetwork"].text:
            region = str(settings["zone"]).rpartition("-")[0]
            path = (
                subnet
                if "projects/" in subnet
                else f"projects/{project}/regions/{region}/subnetworks/{subnet.rpartition('/')[2]}"
            )
            differs = network.setdefault("subnet", path) != path
            if differs:
                notes.drop(interface["subnetwork"], "all nodes share one subnet")
            else:
                notes.take(interface["subnetwork"])
            network["private"] = not notes.take(interface["accessConfigs"]) or None
        labels |= {part.name: notes.take(part) for part in each.config["labels"].children()}
    return settings | {"network": network, "identity": identity, "labels": labels}


def group(node_type: NodeTypeEntry, notes: ImportNotes) -> tuple[SpecKeys, Machine | None]:
    node, gpu = node_type.config, _gpu(node_type)
    settings: dict[str, Any] = {"machine": _last(node["machineType"]) or "<machine type>"}
    for key in ("machineType", "guestAccelerators"):
        notes.take(node[key])
    machine = known_machine(settings["machine"])
    if gpu:
        settings["gpu"] = gpu.model_dump()
        machine = config.equipped(machine, Group(gpu=gpu)) if machine and gpu_type(gpu.type) else None
    if _is_spot(node_type):
        settings["spot"] = True
    for name, part in _scheduling(node_type).items():
        if name == "preemptible" and part:
            notes.remark(part, "became spot: the same price, no 24-hour limit, and deleted when preempted")
        elif name in ("preemptible", "provisioningModel", "onHostMaintenance", "instanceTerminationAction"):
            notes.take(part)
    settings |= _disks(node["disks"], notes, has_gpus=bool(machine and machine.gpus))
    raw = settings.pop("node_config")
    items = []
    for item in node["metadata"]["items"].children():
        if item["key"].text in _OWN_METADATA or holds_credential(str(item.value)):
            notes.drop(item, "rayform sets it" if item["key"].text in _OWN_METADATA else "it holds a credential")
        else:
            items.append(notes.take(item))
    raw |= {"metadata": {"items": items}} if items else {}
    handled = {*checks.OWNED_KEYS, *_RAYS_OWN_KEYS, "disks", "scheduling", "metadata", "labels", "resources"}
    raw |= {part.name: notes.take(part) for part in node.children() if part.name not in handled}
    return settings | {"node_config": raw}, machine


def _disks(disks: Part, notes: ImportNotes, has_gpus: bool) -> SpecKeys:
    settings: dict[str, Any] = {"node_config": {}}
    for disk in disks.children():
        if disk["type"].text == "SCRATCH":
            settings["local_ssds"] = settings.get("local_ssds", 0) + bool(notes.take(disk))
        elif not disk["boot"]:
            settings["node_config"].setdefault("disks", []).append(notes.take(disk))
        else:
            image, size = disk["initializeParams"]["sourceImage"], disk["initializeParams"]["diskSizeGb"]
            for key in ("boot", "autoDelete", "type"):
                notes.take(disk[key])
            settings["disk_gb"] = notes.take(size)
            if _RETIRED_IMAGE.search(image.text):
                notes.drop(image, "Google has retired it, so a current image is used")
            else:
                settings["vm_image"] = notes.take(image)
            if has_gpus and not settings.get("vm_image") and size.number(checks.GPU_IMAGE_GB) < checks.GPU_IMAGE_GB:
                settings["disk_gb"] = checks.GPU_IMAGE_GB
                notes.remark(size, f"became {checks.GPU_IMAGE_GB}, to fit the GPU image")
    return settings

"""What is wrong with the GCP part of a Ray cluster file."""

import re
from collections.abc import Iterator

from rayform.core.names import MAX_CLUSTER_NAME
from rayform.gcp import api_schema, checks, tpus
from rayform.gcp.catalog import equipped, known_machine
from rayform.migrate.ray_file import NodeTypeEntry, Part, RayFile, is_placeholder
from rayform.migrate.rules_machine import machine_findings
from rayform.spec import Group
from rayform.spec.findings import Finding, dotted, error, warning
from rayform.spec.gcp import Gpu

RETIRED_IMAGE = re.compile(
    r"(deeplearning-platform-release|ml-images)/.*(common-cpu|common-cu1(0\d|1\d|2[0-4])|latest-gpu|debian-1[01]|tf2?-|pytorch-(latest|1-|2-[0-3]-))"
)
RAYS_ACCOUNT = "ray-autoscaler-sa-v1"
RAYS_OWN_KEYS = ("networkConfig", "sourceInstanceTemplate")


def tpu_of(node_type: NodeTypeEntry) -> str:
    """Such as v6e-4. Empty for a machine of Compute Engine."""
    shape = node_type.config["acceleratorConfig"]
    return (
        tpus.slice_name(shape["type"].text, shape["topology"].text)
        if shape
        else node_type.config["acceleratorType"].text
    )


def last_part(part: Part) -> str:
    return part.text.rpartition("/")[2]


def scheduling_of(node_type: NodeTypeEntry) -> dict[str, Part]:
    """Reads `scheduling`, also where it is a list, as in Ray's own examples."""
    return {leaf.name: leaf for leaf in node_type.config["scheduling"].leaves()}


def gpu_of(node_type: NodeTypeEntry) -> Gpu | None:
    card = node_type.config["guestAccelerators"][0]
    return (
        Gpu(type=last_part(card["acceleratorType"]), count=max(1, card["acceleratorCount"].number(1))) if card else None
    )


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
    elif not is_placeholder(zone.text) and (fault := checks.unknown_zone(zone.text)):
        yield error(zone.key, *fault)
    if provider["type"].text == "gcp":
        yield warning(
            provider["type"].key,
            f"`ray up` and `ray down` grant {RAYS_ACCOUNT} admin roles on the whole project",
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
        if not tpu_of(each):
            yield from _request_findings(file, each)
            yield from _machine_findings(file, each)


def _request_findings(file: RayFile, node_type: NodeTypeEntry) -> Iterator[Finding]:
    node = node_type.config
    request = {part.name: part.value for part in node.children() if part.name not in RAYS_OWN_KEYS}
    for key, fix in api_schema.faults(request, {"$ref": "Instance"}, node.key):
        yield error(
            key,
            f"Compute Engine's API does not take {dotted(key[len(node.key) :])} as written, so it is refused or lost",
            fix,
        )
    for disk in node["disks"].children():
        image = disk["initializeParams"]["sourceImage"]
        if RETIRED_IMAGE.search(image.text):
            yield (error if "/family/" in image.text else warning)(
                image.key, f"Google has retired the image {last_part(image)}", "use a current one"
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
    elif not node_type.is_head and RAYS_ACCOUNT in account.text:
        yield warning(
            account.key,
            f"as {RAYS_ACCOUNT}, every task can administer the whole project",
            "give workers an account of their own",
        )
    if file.root["auth"]["ssh_private_key"] and "ssh-keys" not in str(node["metadata"].value):
        yield warning(
            node.key,
            "with auth.ssh_private_key Ray installs no key, so SSH works only if the project has it",
            "add ssh-keys to metadata",
        )


def _machine_findings(file: RayFile, node_type: NodeTypeEntry) -> Iterator[Finding]:
    node, resources, gpu = node_type.config, node_type.entry["resources"], gpu_of(node_type)
    name = node["machineType"]
    machine = known_machine(last_part(name))
    if not machine:
        if not is_placeholder(name.text):
            is_plausible = re.fullmatch(
                r"[a-z]\d\w*-(standard|high\w+|\w+mem|\w+gpu|micro|small)(-\d+g?)?(-\w+)*", last_part(name)
            )
            yield (warning if is_plausible else error)(name.key, *checks.unknown_machine(last_part(name)))
        return
    image = node["disks"][0]["initializeParams"]["sourceImage"]
    yield from checks.check_gpu(
        node["guestAccelerators"].key, Group.model_construct(gpu=gpu, vm_image=image.text), machine
    )
    yield from checks.check_vm_image(image.key, image.text, machine)
    yield from machine_findings(file, node_type, equipped(machine, Group(gpu=gpu)))
    scheduling, gpus = scheduling_of(node_type), gpu.count if gpu else machine.gpus
    if gpu and "TERMINATE" not in (part.text for part in scheduling.values()) and not is_spot(node_type):
        yield error(
            node["scheduling"].key,
            "a machine with GPUs cannot migrate, so Compute Engine refuses it",
            "set onHostMaintenance: TERMINATE",
        )
    if is_spot(node_type) and "DELETE" not in (part.text for part in scheduling.values()):
        yield warning(
            node["scheduling"].key,
            "a preempted node is only stopped; Ray forgets it, and its disk bills",
            "use provisioningModel: SPOT with instanceTerminationAction: DELETE",
        )
    if gpus and not resources["GPU"].is_set and not node_type.is_head and node_type.entry.is_set:
        yield error(
            resources.key, "Ray detects no resources on GCP, so no GPU task scales this type", f"add GPU: {gpus}"
        )


def is_spot(node_type: NodeTypeEntry) -> bool:
    scheduling = scheduling_of(node_type)
    return bool(scheduling.get("preemptible")) or any(part.text == "SPOT" for part in scheduling.values())

"""A node type on EC2, as the keys of a group."""

import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from rayform.aws.catalog import catalog
from rayform.aws.checks import GPU_IMAGE_GB, OWNED_KEYS, ROOT_DEVICES
from rayform.core.machines import Machine
from rayform.migrate.aws.settings import shared_tags, subnet_parts, tags_of
from rayform.migrate.commands.disks import LOCAL_DISK
from rayform.migrate.import_notes import ImportNotes
from rayform.migrate.ray_file import NodeTypeEntry, Part, RayFile, SpecKeys
from rayform.spec.credentials import holds_credential

_IN_RAYS_EXAMPLES = ("ami-0a2363a9cff180a64", "ami-0387d929287ab193e")
_TRANSLATED = ("BlockDeviceMappings", "Placement", "CapacityReservationSpecification", "SecurityGroupIds", "resources")


def is_prepared(group: SpecKeys) -> bool:
    return bool(group.get("ami"))


def group(file: RayFile, node_type: NodeTypeEntry, notes: ImportNotes) -> tuple[SpecKeys, Machine | None]:
    config = node_type.config
    machine = catalog().get(config["InstanceType"].text)
    settings: dict[str, Any] = {
        "machine": notes.take(config["InstanceType"]) or "<instance type>",
        "ami": _ami(file, config["ImageId"], notes),
    }
    if market := config["InstanceMarketOptions"]:
        price = market["SpotOptions"]["MaxPrice"]
        if notes.take(market["MarketType"]) == "spot":
            settings["spot"] = {"max_price": _number(notes.take(price))} if price else True
            for name in ("SpotInstanceType", "InstanceInterruptionBehavior"):
                notes.drop(market["SpotOptions"][name], "a spot node that is taken back is terminated and replaced")
    raw = _disks(config["BlockDeviceMappings"], settings, machine, notes)
    if placement := config["Placement"]["GroupName"]:
        settings["placement_group"] = True
        notes.remark(placement, "the group gets a cluster placement group of its own")
    if tenancy := notes.take(config["Placement"]["Tenancy"]):
        raw["Placement"] = {"Tenancy": tenancy}
    wanted = config["CapacityReservationSpecification"]
    settings["capacity_reservation"] = notes.take(wanted["CapacityReservationTarget"]["CapacityReservationId"])
    if wanted and not settings["capacity_reservation"]:
        raw[wanted.name] = notes.take(wanted)
    settings["tags"] = _own_tags(file, node_type, notes)
    raw |= _security_groups(file, config, notes)
    interfaces = config["NetworkInterfaces"].children()
    if any(each["InterfaceType"].text.startswith("efa") for each in interfaces):
        notes.remark(config["NetworkInterfaces"], "became fast_network, which sets up every EFA interface")
        settings |= {"fast_network": True, "placement_group": None}
        if raw.pop("SecurityGroupIds", None):
            notes.todo(
                config["NetworkInterfaces"], "with fast_network, nodes are in the cluster's security group alone"
            )
    notes.drop(config["KeyName"], "the cluster gets a key of its own")
    for name in ("MinCount", "MaxCount", "InstanceInitiatedShutdownBehavior"):
        notes.drop(config[name], "rayform sets it")
    if config["LaunchTemplate"]:
        notes.todo(
            config["LaunchTemplate"], "rayform makes its own launch templates; copy this one's settings into the spec"
        )
    for part in (part for part in config.children() if part.name not in (*OWNED_KEYS, *_TRANSLATED)):
        if holds_credential(str(part.value)):
            notes.todo(part, f"{part.name} was left out, as it holds a credential; use host_setup and software.secrets")
        else:
            raw[part.name] = notes.take(part)
    if machine and machine.scratch_gb and LOCAL_DISK.search(config["UserData"].text):
        notes.todo(
            config["UserData"], "UserData sets up the local disks, which rayform does too; leave that to rayform"
        )
    return settings | {"node_config": raw}, machine


@cache
def _rays_own_amis() -> set[str]:
    """By path, as importing Ray takes a second."""
    text = Path(str(distribution("ray").locate_file("ray/autoscaler/_private/aws/config.py"))).read_text()
    return {*re.findall(r"ami-[0-9a-f]{8,17}", text), *_IN_RAYS_EXAMPLES}


def _ami(file: RayFile, part: Part, notes: ImportNotes) -> Any:
    if part.text.lower() == "latest_dlami" or part.text in _rays_own_amis():
        notes.drop(part, "that is Ray's default, an Ubuntu 18.04 whose Python is too old; a current image is used")
        return None
    if part:
        needs = "apt, systemd, Python 3.8 or newer, and for the head the SSM agent, unless you set aws.ssh_from"
        notes.remark(part, f"kept; it must have {needs}")
    return part.value


def _disks(disks: Part, settings: dict[str, Any], machine: Machine | None, notes: ImportNotes) -> dict[str, Any]:
    """Adds the root disk to the settings, and returns what is left for node_config."""
    more = []
    for disk in disks.children():
        volume = disk["Ebs"]
        if disk["VirtualName"]:
            notes.drop(disk, "rayform finds the local disks itself")
        elif disk["DeviceName"].text not in ROOT_DEVICES:
            more.append(notes.take(disk))
        else:
            notes.take(disk)
            settings["disk_gb"] = volume["VolumeSize"].value
            own = {key: volume[key].value for key in ("Iops", "Throughput", "KmsKeyId") if volume[key]}
            if volume["VolumeType"].text.startswith("io"):
                own["VolumeType"] = volume["VolumeType"].value
            elif volume["VolumeType"].text not in ("", "gp3") or False in (
                volume["Encrypted"].value,
                volume["DeleteOnTermination"].value,
            ):
                notes.remark(volume, "the root disk is encrypted gp3, and goes with the node")
            if own:
                more.append({"DeviceName": disk["DeviceName"].text if settings["ami"] else ROOT_DEVICES[0], "Ebs": own})
            if (
                machine
                and machine.gpus
                and not settings["ami"]
                and volume["VolumeSize"].number(GPU_IMAGE_GB) < GPU_IMAGE_GB
            ):
                settings["disk_gb"] = GPU_IMAGE_GB
                notes.remark(volume["VolumeSize"], f"became {GPU_IMAGE_GB}, to fit the GPU image")
    return {"BlockDeviceMappings": more} if more else {}


def _own_tags(file: RayFile, node_type: NodeTypeEntry, notes: ImportNotes) -> dict[str, str]:
    listed, kept = node_type.config["TagSpecifications"], tags_of(node_type)
    notes.take(listed)
    for tag in (tag for each in listed.children() for tag in each["Tags"].children()):
        if tag["Key"].text not in kept:
            notes.drop(tag, "Ray finds its nodes by this tag")
    own = {key: value for key, value in kept.items() if key not in shared_tags(file)}
    if own:
        notes.remark(listed, f"{', '.join(own)} differs between the node types, so it is among the group's own tags")
    return own


def _security_groups(file: RayFile, config: Part, notes: ImportNotes) -> dict[str, Any]:
    interfaces = config["NetworkInterfaces"].children()
    listed = [part for part in (config["SecurityGroupIds"], *(each["Groups"] for each in interfaces)) if part]
    for interface in interfaces:
        for name in ("DeviceIndex", "DeleteOnTermination", "AssociatePublicIpAddress"):
            notes.take(interface[name])
    ids = list(dict.fromkeys(leaf.text for part in listed for leaf in part.leaves()))
    if any(subnet_parts(each.config) for each in file.node_types):
        for part in listed:
            notes.take(part)
        return {"SecurityGroupIds": ids} if ids else {}
    for part in listed:
        fix = (
            "if the nodes need what it opens, set aws.network.subnets to subnets of its VPC, and list it in node_config"
        )
        notes.todo(part, f"the security group {', '.join(ids)} was left out, as it cannot be used in a new VPC; {fix}")
    return {}


def _number(value: Any) -> Any:
    return float(value) if re.fullmatch(r"\d*\.?\d+", str(value)) else value

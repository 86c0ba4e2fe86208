"""The mistakes in an AWS spec that show without asking AWS."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from rayform.aws import api_schema, prices
from rayform.aws.catalog import catalog
from rayform.aws.config import settings
from rayform.core.cost import Estimate, caps_of, group_limits
from rayform.core.machines import Machine, check_fast_network, check_machines, closest_machine
from rayform.spec import ClusterSpec, Finding, Group, Key, group_key
from rayform.spec.findings import did_you_mean, warning

FindMachine = Callable[[str], Machine | None]
GPU_IMAGE_GB = 100
ROOT_DEVICES = ("/dev/sda1", "/dev/xvda")
ONE_ZONE = "spot machines are confined to one zone, where they run out or are taken back all at once"
OWNED_KEYS = {
    "InstanceType": "use machine",
    "ImageId": "use ami",
    "InstanceMarketOptions": "use spot",
    "IamInstanceProfile": "use aws.identity",
    "SubnetId": "use aws.network.subnets",
    "SubnetIds": "use aws.network.subnets",
    "NetworkInterfaces": "for EFA, use fast_network",
    "TagSpecifications": "use tags, in aws or in the group",
    "LaunchTemplate": "remove it",
    "KeyName": "remove it",
    "MinCount": "use min",
    "MaxCount": "use max",
    "SecurityGroups": "use SecurityGroupIds",
    "PrivateIpAddress": "only one node could have it",
    "InstanceInitiatedShutdownBehavior": "a node that ends itself must not leave its disk",
    "DisableApiTermination": "destroy could not remove the node",
}


def check(spec: ClusterSpec, find_machine: FindMachine | None = None) -> Iterator[Finding]:
    find_machine, aws = find_machine or catalog().get, settings(spec)
    if fault := unknown_region(aws.region):
        yield Finding(("aws", "region"), *fault)
    for name, group in spec.groups.items():
        yield from check_machines(spec, name, find_machine, unknown_machine)
        machines = list(filter(None, map(find_machine, group.machine)))
        yield from check_fast_network(name, group, machines, lambda machine: machine.efa_interfaces > 0)
        for machine in machines:
            yield from _check_machine(group_key(name), group, machine)
            if (
                group.fast_network
                and machine.efa_interfaces > 1
                and aws.network.subnets is None
                and not aws.network.private
            ):
                fix = "set aws.network.private: true, which adds a NAT gateway"
                yield Finding(group_key(name, "fast_network"), no_public_address(machine.name), fix)
        if not re.fullmatch(r"cr-[0-9a-f]{8,17}", group.capacity_reservation or "cr-00000000"):
            cause = f"{group.capacity_reservation!r} is not an id such as cr-0123456789abcdef0"
            yield Finding(group_key(name, "capacity_reservation"), cause)
        for tag in sorted(group.tags.keys() & aws.tags.keys()):
            yield Finding(group_key(name, "tags", tag), "is in aws.tags too", "give it to each group, or to all")
        if group.node_config:
            yield from _check_node_config(group_key(name, "node_config"), group, aws.network.subnets is not None)
    for path, mount in spec.mounts.items():
        if mount.fsx and aws.network.subnets is None:
            cause = "FSx can be reached only from its own VPC, and the cluster gets a new one"
            yield Finding(("mounts", path), cause, "set aws.network.subnets to subnets of its VPC")
    yield from _check_zones(spec)
    yield from _check_identity(spec)
    if spec.budget.hourly:  # The preview looks up the prices that are missing here.
        known = prices.prices(prices.billables(spec), open_client=None)
        yield from Estimate.of(group_limits(spec), known).too_dear(caps_of(spec))


@cache
def _regions() -> list[str]:
    """By path, as importing botocore would double the time of a check."""
    text = Path(str(distribution("botocore").locate_file("botocore/data/partitions.json"))).read_text()
    return [name for each in json.loads(text)["partitions"] for name in each["regions"] if "global" not in name]


def unknown_region(region: str) -> tuple[str, str] | None:
    if region in _regions():
        return None
    return f"AWS has no region {region}", f"{did_you_mean(region, _regions())} If it is new, upgrade boto3".strip()


def unknown_machine(name: str) -> tuple[str, str]:
    if re.match(r"(p[23]|g[23]s?)\.", name):
        return f"EC2 has retired {name}", "use a newer GPU machine, such as g6.xlarge, g6e.12xlarge or p4d.24xlarge"
    return f"{name!r} is not a known EC2 type", closest_machine(name, catalog()) or "name a type such as m6i.xlarge"


def no_public_address(machine: str) -> str:
    return f"with its several EFA interfaces, {machine} gets no public address, and could download nothing"


def _check_machine(key: Key, group: Group, machine: Machine) -> Iterator[Finding]:
    if group.placement_group and re.match(r"t\d|.*-flex", machine.name):
        yield Finding((*key, "placement_group"), f"cannot hold {machine.name}", "remove it, or choose another type")
    if group.ami is None and re.match(r"[pg][23]|g4ad", machine.name):
        cause = f"the default GPU image cannot drive the {machine.gpu_model or 'AMD GPU'} of {machine.name}"
        fix = "choose a newer type such as g6.xlarge, or set ami to an image that can"
        yield Finding((*key, "machine"), cause, fix, "error" if machine.gpus else "warning")
    if (machine.gpus or group.fast_network) and group.ami is None and group.disk_gb < GPU_IMAGE_GB:
        cause = f"{group.disk_gb} is too small for the GPU image"
        yield Finding((*key, "disk_gb"), cause, f"use {GPU_IMAGE_GB} or more")


def _check_node_config(key: Key, group: Group, has_own_subnets: bool) -> Iterator[Finding]:
    raw = group.node_config
    for name in sorted(raw.keys() & OWNED_KEYS.keys()):
        yield Finding((*key, name), "is rayform's to set", OWNED_KEYS[name])
    if faults := list(api_schema.faults({name: raw[name] for name in raw.keys() - OWNED_KEYS.keys()}, key)):
        yield from faults
        return
    placement = raw.get("Placement", {})
    clashes: dict[Key, Any] = {
        ("Placement", "AvailabilityZone"): "AvailabilityZone" in placement and "use aws.zones",
        ("Placement", "GroupName"): "GroupName" in placement and "use placement_group",
        ("SecurityGroupIds",): group.fast_network and "SecurityGroupIds" in raw and "remove it, or fast_network",
        ("CapacityReservationSpecification",): group.capacity_reservation
        and "CapacityReservationSpecification" in raw
        and "keep capacity_reservation alone",
    }
    yield from (Finding((*key, *path), "clashes with what rayform sets", fix) for path, fix in clashes.items() if fix)
    if raw.get("SecurityGroupIds") and not has_own_subnets:
        cause = "these groups belong to another VPC than the one that rayform makes, so EC2 refuses them"
        yield Finding((*key, "SecurityGroupIds"), cause, "set aws.network.subnets to subnets of their VPC")
    names = [disk.get("DeviceName") for disk in raw.get("BlockDeviceMappings", [])]
    for index, disk in enumerate(raw.get("BlockDeviceMappings", [])):
        at, volume = (*key, "BlockDeviceMappings", index), disk.get("Ebs", {})
        if names[index] in names[:index]:
            yield Finding(at, f"{names[index]} is listed twice, which EC2 refuses", "keep one")
        if names[index] in ROOT_DEVICES and "VolumeSize" in volume:
            yield Finding((*at, "Ebs", "VolumeSize"), "is rayform's to set for the root disk", "use disk_gb")
        elif names[index] == ROOT_DEVICES[1] and group.ami is None:
            yield Finding((*at, "DeviceName"), "is not the default image's root disk", f"write {ROOT_DEVICES[0]}")
        if volume.get("DeleteOnTermination") is False:
            yield warning(at, "every node leaves this volume behind, and it bills on", "remove DeleteOnTermination")


def _check_zones(spec: ClusterSpec) -> Iterator[Finding]:
    aws = settings(spec)
    key, places = (("zones",), aws.zones) if aws.zones else (("network", "subnets"), aws.network.subnets)
    could_spread = any(each.spot and each.max and not each.is_placed for each in spec.workers.values())
    if could_spread and isinstance(places, tuple) and len(places) == 1 and isinstance(places[0], str):
        yield warning(("aws", *key), ONE_ZONE, "list more, unless you want to avoid the traffic between zones")


def _check_identity(spec: ClusterSpec) -> Iterator[Finding]:
    identity = settings(spec).identity
    if spec.budget.total and identity.head_profile is not None and not spec.storage:
        cause = "with your own head_profile, the head has no place for a record of spending that outlasts it"
        yield Finding(("budget", "total"), cause, "set storage to the URL of a bucket that the head may write")
    if spec.storage is True and (identity.head_profile is not None or identity.worker_profile is not None):
        cause = "an existing instance profile gets no rights from rayform, so its nodes could not use a new bucket"
        yield Finding(("storage",), cause, "give the URL of a bucket that they may write, or set false")
    if identity.head_profile is not None and identity.worker_profile is not None:
        unused: dict[Key, object] = {
            ("buckets", "read"): spec.buckets.read,
            ("buckets", "write"): spec.buckets.write,
            ("aws", "identity", "policies"): identity.policies,
            ("aws", "identity", "permissions_boundary"): identity.permissions_boundary,
        }
        for path in (path for path, value in unused.items() if value not in ((), None)):
            yield Finding(path, "has no effect, as existing profiles are never modified", "remove it")

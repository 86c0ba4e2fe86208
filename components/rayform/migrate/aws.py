"""The AWS part of a hand-written Ray cluster file: its faults, and its meaning in a spec."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import botocore.session
from botocore.validate import ParamValidator

from rayform.aws.catalog import catalog
from rayform.aws.config import AUTOSCALER_SDK, GPU_IMAGE_GB, OWNED_KEYS
from rayform.core.machines import Machine
from rayform.migrate.import_notes import ImportNotes
from rayform.migrate.ray_file import NodeTypeEntry, Part, RayFile, SpecKeys, is_placeholder
from rayform.migrate.shell import holds_credential
from rayform.spec.findings import Finding, did_you_mean, error, warning

DEFAULT_HEAD_TYPE = "ray.head.default"
SDK_PACKAGE = AUTOSCALER_SDK
RAY_DETECTS_RESOURCES = True

_PROVIDER_KEYS = (
    *("type", "region", "availability_zone", "cache_stopped_nodes", "use_internal_ips", "use_external_head_ip"),
    *("security_group", "key_pair", "cloudwatch", "aws_credentials", "disable_launch_config_check"),
    *("worker_liveness_check", "foreground_node_launch", "disable_node_updaters"),
)
_EVERYONE = ("0.0.0.0/0", "::/0")


def _zones(file: RayFile) -> list[str]:
    return [zone.strip() for zone in file.provider["availability_zone"].text.split(",") if zone.strip()]


def findings(file: RayFile) -> Iterator[Finding]:
    yield from _provider_findings(file)
    for each in file.node_types:
        yield from _request_findings(each.config)
        yield from _machine_findings(file, each)
        yield from _access_findings(file, each)


def _provider_findings(file: RayFile) -> Iterator[Finding]:
    provider, region = file.provider, file.provider["region"]
    for part in provider.children():
        if part.name not in _PROVIDER_KEYS:
            yield warning(
                part.key,
                f"Ray does not know the key {part.name}, and ignores it",
                did_you_mean(part.name, _PROVIDER_KEYS) or "remove it",
            )
    if not is_placeholder(region.text):
        if not re.fullmatch(r"[a-z]{2,4}(-[a-z]+)+-\d+", region.text):
            yield error(
                region.key, f"{region.text!r} is not a region, so every call fails", "write one such as us-west-2"
            )
        elif outside := [zone for zone in _zones(file) if not zone.startswith(region.text) or zone == region.text]:
            yield error(
                provider["availability_zone"].key,
                f"{outside[0]} is not in {region.text}, so Ray finds no subnet",
                f"use zones such as {region.text}a",
            )
    if provider["cache_stopped_nodes"].value is not False:
        yield warning(
            provider["cache_stopped_nodes"].key,
            "unless it is false, `ray down` only stops on-demand nodes, and their disks bill for ever",
            "set it to false",
        )
    for leaf in provider["security_group"].leaves():
        if leaf.text in _EVERYONE:
            yield error(leaf.key, f"{leaf.text} opens a port to the internet", "name your own range, or use a tunnel")
    with_groups = [
        each
        for each in file.node_types
        if any(each.config[key] for key in ("SecurityGroupIds", "NetworkInterfaces", "LaunchTemplate"))
    ]
    if not with_groups and not provider["security_group"]["IpPermissions"]:
        yield warning(
            ("provider",),
            "with no SecurityGroupIds, Ray makes a group with SSH open to the internet, and never removes it",
            "give every node type your own",
        )
    for each in file.node_types:
        if with_groups and each not in with_groups:
            yield error(
                each.config.key,
                "only some node types have SecurityGroupIds, so nodes cannot reach each other",
                "give all the same group",
            )


@cache
def _run_instances() -> Any:
    return botocore.session.get_session().get_service_model("ec2").operation_model("RunInstances").input_shape


def _request_findings(config: Part) -> Iterator[Finding]:
    if not isinstance(config.value, dict):
        return
    request = {key: value for key, value in config.value.items() if key not in ("SubnetIds", "LaunchTemplate")}
    # Not botocore's own messages, which quote the values.
    report = ParamValidator().validate(request | {"MinCount": 1, "MaxCount": 1}, _run_instances())
    for kind, name, facts in report._errors:
        key = (*config.key, *(int(word) if word.isdigit() else word for word in re.findall(r"\w+", name)))
        if kind == "unknown field":
            fix = did_you_mean(facts["unknown_param"], facts["valid_names"]) or "remove it"
            unknown = facts["unknown_param"]
            yield error((*key, unknown), f"EC2 has no setting {unknown}, so no node starts", fix)
        elif not is_placeholder(facts.get("param")):
            wanted = re.findall(r"'(\w+)'", "".join(facts.get("valid_types", [])))
            yield error(
                key,
                f"EC2 refuses this ({kind}), so no node starts",
                f"it must be a {wanted[0]}" if wanted else "see RunInstances",
            )
    if config["NetworkInterfaces"] and any(config[key] for key in ("SubnetId", "SubnetIds", "SecurityGroupIds")):
        yield error(
            config["NetworkInterfaces"].key, "Ray refuses it beside subnets or security groups", "keep one or the other"
        )
    elif config["SubnetId"]:
        yield warning(
            config["SubnetId"].key,
            f"Ray replaces {config['SubnetId'].text} with a subnet of its own choice",
            "use SubnetIds",
        )
    for count in (config["MinCount"], config["MaxCount"]):
        if count.is_set:
            yield warning(count.key, f"Ray overwrites {count.name}", "use min_workers and max_workers")
    for tags in config["TagSpecifications"].children():
        for tag in tags["Tags"].children() if tags["ResourceType"].text == "instance" else ():
            if tag["Key"].text == "Name" or tag["Key"].text in ("ray-cluster-name", "ray-node-type", "ray-node-status"):
                yield error(
                    tag.key,
                    f"Ray finds its nodes by the tag {tag['Key'].text}, so with your value they are left running",
                    "remove it",
                )
    if config["LaunchTemplate"] and not config["LaunchTemplate"]["Version"].text.isdigit():
        yield warning(
            config["LaunchTemplate"].key,
            "the head mixes settings copied earlier with a newer template",
            "pin Version to a number",
        )
    for disk in config["BlockDeviceMappings"].children():
        if disk["Ebs"]["DeleteOnTermination"].value is False:
            yield warning(disk.key, "every node leaves a volume behind", "remove DeleteOnTermination")


def _machine_findings(file: RayFile, node_type: NodeTypeEntry) -> Iterator[Finding]:
    config, resources = node_type.config, node_type.entry["resources"]
    name = config["InstanceType"]
    machine = catalog().get(name.text)
    if not name:
        severity = (
            warning if config["LaunchTemplate"] and all(each.entry["resources"] for each in file.node_types) else error
        )
        yield severity(
            name.key,
            "without it here, Ray detects the resources of no node type",
            "add it, even with a launch template",
        )
    elif not machine and not is_placeholder(name.text):
        family = name.text.partition(".")[0]
        is_plausible = re.fullmatch(r"[a-z]+\d[a-z0-9-]*\.(\d*x?large|medium|metal.*)", name.text) and not any(
            each.startswith(f"{family}.") for each in catalog()
        )
        yield (warning if is_plausible else error)(
            name.key, f"EC2 does not list the type {name.text}", did_you_mean(name.text, catalog()) or "check it"
        )
    if not config["ImageId"] and not config["LaunchTemplate"]:
        yield warning(
            config.key, "with no ImageId, Ray uses an Ubuntu 18.04 image with an old GPU driver, or none", "name an AMI"
        )
    if node_type.is_head and config["InstanceMarketOptions"]:
        yield warning(
            config["InstanceMarketOptions"].key,
            "the cluster and its jobs end when the head is taken back",
            "use on-demand",
        )
    if machine and resources["GPU"].number(0) > machine.gpus:
        yield error(
            resources["GPU"].key,
            f"{machine.name} has {machine.gpus} GPU(s), not {resources['GPU'].value}, but Ray sends GPU tasks there",
            "remove it",
        )
    if machine and resources["CPU"].number(0) > machine.cpus:
        yield warning(
            resources["CPU"].key,
            f"{machine.name} has {machine.cpus} CPUs, not {resources['CPU'].value}, so it is overloaded",
            "remove it",
        )
    if (
        machine
        and machine.scratch_gb >= 400
        and not file.mentions(r"nvme|mdadm|scratch|\bmount\b")
        and not config["UserData"]
    ):
        yield warning(
            name.key,
            f"the local disks of {machine.name} stay idle, and Ray spills onto the root volume",
            "mount them, and spill there",
        )


def _access_findings(file: RayFile, node_type: NodeTypeEntry) -> Iterator[Finding]:
    config = node_type.config
    if config["LaunchTemplate"]:
        return
    if file.root["auth"]["ssh_private_key"] and not config["KeyName"] and not config["UserData"]:
        yield error(config.key, "with auth.ssh_private_key, Ray refuses a node type that has no KeyName", "add it")
    if not file.root["auth"]["ssh_private_key"] and config["KeyName"]:
        yield warning(
            config["KeyName"].key,
            f"Ray replaces {config['KeyName'].text} with a key of its own",
            "set auth.ssh_private_key",
        )
    if node_type.is_head:
        return
    head = file.head.config if file.head else config
    heads = " ".join(each.text for each in head["IamInstanceProfile"].leaves())
    if not config["IamInstanceProfile"]:
        yield warning(
            config.key,
            "these workers have no identity, so they can reach neither S3 nor ECR",
            "give them an IamInstanceProfile",
        )
    elif not head["LaunchTemplate"] and (not heads or heads.endswith("ray-autoscaler-v1")):
        yield error(
            config["IamInstanceProfile"].key,
            "the role that Ray makes for the head lacks iam:PassRole, so no worker starts",
            "give the head a profile that may pass this role",
        )


def section(file: RayFile, notes: ImportNotes) -> SpecKeys:
    subnets: dict[str, None] = {}
    tags: dict[str, str] = {}
    identity: dict[str, str] = {}
    for each in file.node_types:
        config = each.config
        listed = [
            config["SubnetId"],
            *config["SubnetIds"].children(),
            *(one["SubnetId"] for one in config["NetworkInterfaces"].children()),
        ]
        own = dict.fromkeys(str(notes.take(part)) for part in listed if part)
        if subnets and own.keys() != subnets.keys():
            notes.remark(config["SubnetIds"], "all groups of a spec share one list of subnets")
        subnets |= own
        if profile := next((part for part in config["IamInstanceProfile"].leaves() if part), None):
            role = "head_profile" if each.is_head else "worker_profile"
            differs = identity.setdefault(role, profile.text) != profile.text
            kept = "kept, so rayform adds no rights to it; remove it to get a role with just what it needs"
            notes.remark(config["IamInstanceProfile"], "left out: all workers share one profile" if differs else kept)
        for tag in (
            tag for listed_tags in config["TagSpecifications"].children() for tag in listed_tags["Tags"].children()
        ):
            if re.match(r"Name$|ray-|aws:", tag["Key"].text):
                notes.drop(tag, "Ray finds its nodes by this tag")
            else:
                tags[tag["Key"].text] = tag["Value"].text
        notes.take(config["TagSpecifications"])
    zones = file.provider["availability_zone"]
    if subnets:
        notes.drop(zones, "the subnets say where nodes go")
    else:
        notes.take(zones)
    return {
        "region": notes.take(file.provider["region"]) or "<region>",
        "zones": [] if subnets else _zones(file),
        "network": {"subnets": list(subnets)},
        "identity": identity,
        "tags": tags,
    }


def group(node_type: NodeTypeEntry, notes: ImportNotes) -> tuple[SpecKeys, Machine | None]:
    config = node_type.config
    machine = catalog().get(config["InstanceType"].text)
    settings: dict[str, Any] = {
        "machine": notes.take(config["InstanceType"]) or "<instance type>",
        "ami": notes.take(config["ImageId"]),
    }
    if market := config["InstanceMarketOptions"]:
        price = market["SpotOptions"]["MaxPrice"]
        if notes.take(market["MarketType"]) == "spot":
            settings["spot"] = {"max_price": _number(notes.take(price))} if price else True
        else:
            notes.drop(market, "only the spot market is supported")
    root, *more = config["BlockDeviceMappings"].children() or [config["BlockDeviceMappings"][0]]
    if root["DeviceName"].text in ("/dev/sda1", "/dev/xvda"):
        settings["disk_gb"] = notes.take(root["Ebs"]["VolumeSize"])
        notes.take(root["DeviceName"])
        for key, usual in {"VolumeType": "gp3", "Encrypted": True, "DeleteOnTermination": True}.items():
            if root["Ebs"][key].value == usual:
                notes.take(root["Ebs"][key])
            else:
                notes.drop(root["Ebs"][key], "the root disk is encrypted gp3, and goes with the node")
    elif root:
        more.insert(0, root)
    if (
        machine
        and machine.gpus
        and not settings["ami"]
        and root["Ebs"]["VolumeSize"].number(GPU_IMAGE_GB) < GPU_IMAGE_GB
    ):
        settings["disk_gb"] = GPU_IMAGE_GB
        notes.remark(root["Ebs"]["VolumeSize"], f"became {GPU_IMAGE_GB}, to fit the GPU image")
    if placement := config["Placement"]["GroupName"]:
        settings["placement_group"] = True
        notes.remark(placement, "the group gets a cluster placement group of its own")
    reservation = config["CapacityReservationSpecification"]["CapacityReservationTarget"]["CapacityReservationId"]
    settings["capacity_reservation"] = notes.take(reservation)
    notes.drop(config["KeyName"], "the cluster gets a key of its own")
    notes.drop(config["LaunchTemplate"], "rayform makes its own; copy the template's settings into the spec")
    handled = {
        *OWNED_KEYS,
        "BlockDeviceMappings",
        "Placement",
        "CapacityReservationSpecification",
        "MinCount",
        "MaxCount",
        "resources",
    }
    raw = {"BlockDeviceMappings": [notes.take(each) for each in more]} if more else {}
    for part in (part for part in config.children() if part.name not in handled):
        if holds_credential(str(part.value)):
            notes.drop(part, "it holds a credential")
        else:
            raw[part.name] = notes.take(part)
    return settings | {"node_config": raw}, machine


def _number(value: Any) -> Any:
    return float(value) if re.fullmatch(r"\d*\.?\d+", str(value)) else value

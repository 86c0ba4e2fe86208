"""What is wrong with the AWS part of a Ray cluster file."""

import re
from collections.abc import Iterator

from rayform.aws import api_schema
from rayform.aws.catalog import catalog
from rayform.aws.checks import ONE_ZONE, unknown_machine, unknown_region
from rayform.migrate.ray_file import NodeTypeEntry, Part, RayFile, is_placeholder, is_unexpanded
from rayform.migrate.rules_machine import machine_findings
from rayform.spec.findings import Finding, did_you_mean, error, warning

RAYS_PROFILE = "ray-autoscaler-v1"
_IDS = {
    "ImageId": r"ami-[0-9a-f]{8,17}|(?i:latest_dlami)|resolve:ssm:.+",
    **dict.fromkeys(("SubnetId", "SubnetIds"), r"subnet-[0-9a-f]{8,17}"),
    **dict.fromkeys(("SecurityGroupIds", "Groups"), r"sg-[0-9a-f]{8,17}"),
    "Arn": r"arn:[\w-]+:iam::\d{12}:instance-profile/\S+",
    "LaunchTemplateId": r"lt-[0-9a-f]{8,17}",
    "SnapshotId": r"snap-[0-9a-f]{8,17}",
}
_PROVIDER_KEYS = (
    *("type", "region", "availability_zone", "cache_stopped_nodes", "use_internal_ips", "use_external_head_ip"),
    *("security_group", "key_pair", "cloudwatch", "aws_credentials", "disable_launch_config_check"),
    *("worker_liveness_check", "foreground_node_launch", "disable_node_updaters"),
)
_EVERYONE = ("0.0.0.0/0", "::/0")


def zones_of(file: RayFile) -> list[str]:
    return [zone.strip() for zone in file.provider["availability_zone"].text.split(",") if zone.strip()]


def profile_of(config: Part) -> str:
    return next((leaf.text for leaf in config["IamInstanceProfile"].leaves() if leaf.text), "")


def findings(file: RayFile) -> Iterator[Finding]:
    yield from _provider_findings(file)
    for each in file.node_types:
        yield from _request_findings(each.config)
        yield from _machine_findings(file, each)
        yield from _access_findings(file, each)
        is_confined = len(each.config["SubnetIds"].children() or zones_of(file)) == 1
        if is_confined and each.config["InstanceMarketOptions"] and not (each.is_head or each.config["Placement"]):
            place = each.config["SubnetIds"] or file.provider["availability_zone"]
            yield warning(place.key, ONE_ZONE, "list more")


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
        elif fault := unknown_region(region.text):
            yield error(region.key, *fault)
        elif outside := [zone for zone in zones_of(file) if not zone.startswith(region.text) or zone == region.text]:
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


def _request_findings(config: Part) -> Iterator[Finding]:
    if not isinstance(config.value, dict):
        return
    unfilled = [leaf.key for leaf in config.leaves() if is_placeholder(leaf.text) or is_unexpanded(leaf.text)]
    for fault in api_schema.faults(
        {key: value for key, value in config.value.items() if key != "resources"}, config.key
    ):
        if not any(key[: len(fault.key)] == fault.key for key in unfilled):
            yield fault
    for leaf in config.leaves():
        name = next(each for each in reversed(leaf.key) if isinstance(each, str))
        if name in _IDS and leaf.text and leaf.key not in unfilled and not re.fullmatch(_IDS[name], leaf.text):
            yield error(leaf.key, f"{leaf.text!r} is not an id that EC2 gives out, so no node starts", "fill it in")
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
    config = node_type.config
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
        is_plausible = re.fullmatch(
            r"(?![pg][23]s?\.)[a-z]+\d[a-z0-9-]*\.(\d*x?large|medium|metal.*)", name.text
        ) and not any(each.startswith(f"{family}.") for each in catalog())
        yield (warning if is_plausible else error)(name.key, *unknown_machine(name.text))
    if config["ImageId"].text.lower() in ("", "latest_dlami") and not config["LaunchTemplate"]:
        yield warning(
            config.key, "with no ImageId, Ray uses an Ubuntu 18.04 image with an old GPU driver, or none", "name an AMI"
        )
    if node_type.is_head and config["InstanceMarketOptions"]:
        yield warning(
            config["InstanceMarketOptions"].key,
            "the cluster and its jobs end when the head is taken back",
            "use on-demand",
        )
    if machine:
        yield from machine_findings(file, node_type, machine)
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
    heads = profile_of(head)
    if not config["IamInstanceProfile"]:
        yield warning(
            config.key,
            "these workers have no identity, so they can reach neither S3 nor ECR",
            "give them an IamInstanceProfile",
        )
    elif heads.rpartition("/")[2] == RAYS_PROFILE:
        cause = f"as Ray makes it, the head's {RAYS_PROFILE} may not pass a role, and then no worker starts"
        yield warning(config["IamInstanceProfile"].key, cause, "check that you have given it iam:PassRole")
    elif not (head["LaunchTemplate"] or head["IamInstanceProfile"] or file.provider["cloudwatch"]["agent"]):
        yield error(
            config["IamInstanceProfile"].key,
            "the role that Ray makes for the head lacks iam:PassRole, so no worker starts",
            "give the head a profile that may pass this role",
        )

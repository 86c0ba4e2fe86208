"""The `aws` section and the `buckets` of an imported spec."""

import re
from typing import Any

from rayform.aws.policies import partition
from rayform.core.shell import commands_of
from rayform.migrate.aws.rules import RAYS_PROFILE, profile_of, zones_of
from rayform.migrate.import_notes import ImportNotes
from rayform.migrate.ray_file import NodeTypeEntry, Part, RayFile, SpecKeys, is_placeholder

_RAYS_PROFILES = (RAYS_PROFILE, "ray-autoscaler-cloudwatch-v1")
_RAYS_PORTS = ("22", "6379", "8265", "10001")


def section(file: RayFile, notes: ImportNotes) -> SpecKeys:
    region, subnets = notes.take(file.provider["region"]) or "<region>", _subnets(file, notes)
    if subnets:
        notes.drop(file.provider["availability_zone"], "the subnets say where nodes go")
    else:
        notes.remark(file.provider["region"], "the cluster gets a new VPC; to use yours, set aws.network.subnets")
    notes.take(file.provider["availability_zone"])
    placed = [
        str(zone) for each in file.node_types if (zone := notes.take(each.config["Placement"]["AvailabilityZone"]))
    ]
    if file.provider["cloudwatch"]:
        fix = "set `monitoring: true`, or install the agent with host_setup and grant its policy with aws.identity"
        notes.todo(file.provider["cloudwatch"], f"rayform does not set CloudWatch up; {fix}")
    ssh_from = _open_ports(file.provider["security_group"], notes)
    return {
        "region": region,
        "zones": [] if subnets else list(dict.fromkeys(placed or zones_of(file))),
        "network": {"subnets": subnets},
        "ssh_from": ssh_from,
        "identity": _identity(
            file, f"arn:{partition(str(region))}:iam::aws:policy/AmazonS3FullAccess", ssh_from, notes
        ),
        "tags": shared_tags(file),
    }


def subnet_parts(config: Part) -> list[Part]:
    named = [config["SubnetId"], *config["SubnetIds"].children()]
    return [part for part in (*named, *(one["SubnetId"] for one in config["NetworkInterfaces"].children())) if part]


def _subnets(file: RayFile, notes: ImportNotes) -> list[str]:
    subnets: dict[str, None] = {}
    for each in file.node_types:
        own = dict.fromkeys(str(notes.take(part)) for part in subnet_parts(each.config))
        if subnets and own.keys() != subnets.keys():
            notes.remark(each.config["SubnetIds"], "all groups of a spec share one list of subnets")
        subnets |= own
    return list(subnets)


def tags_of(node_type: NodeTypeEntry) -> dict[str, str]:
    listed = [tag for each in node_type.config["TagSpecifications"].children() for tag in each["Tags"].children()]
    return {tag["Key"].text: tag["Value"].text for tag in listed if not re.match(r"Name$|ray-|aws:", tag["Key"].text)}


def shared_tags(file: RayFile) -> dict[str, str]:
    first, *others = map(tags_of, file.node_types)
    return {key: value for key, value in first.items() if all(each.get(key) == value for each in others)}


def _open_ports(group: Part, notes: ImportNotes) -> list[str]:
    """Returns the ranges that could use SSH, unless that was everyone."""
    notes.drop(group, "the cluster gets a closed security group of its own")
    sources = []
    for rule in group["IpPermissions"].children():
        ranges = [each["CidrIp"].text for each in rule["IpRanges"].children()]
        if rule["FromPort"].text == "22":
            sources += [each for each in ranges if not each.endswith("/0")]
        elif ranges and rule["FromPort"].text not in _RAYS_PORTS:
            fix = "reach it with `rayform forward`, or add a security group of yours in node_config"
            notes.todo(rule, f"the port {rule['FromPort'].text} was open, and is now closed; {fix}")
    return sources


def _identity(file: RayFile, s3_policy: str, ssh_from: list[str], notes: ImportNotes) -> SpecKeys:
    identity: dict[str, Any] = {}
    for each in file.node_types:
        side, part = "head" if each.is_head else "worker", each.config["IamInstanceProfile"]
        profile = profile_of(each.config)
        if profile.rpartition("/")[2] in _RAYS_PROFILES or (each.is_head and not profile):
            identity[f"{side}_policies"] = [s3_policy]
            notes.remark(
                part,
                f"Ray's own role could use every bucket, so the new {side} role, which can use SSM, gets"
                " AmazonS3FullAccess; narrow that with `buckets`, and add any policy that you gave Ray's role",
            )
        elif profile and identity.setdefault(f"{side}_profile", profile) != profile:
            notes.todo(part, f"all workers share one profile, so give it the rights of {profile} too")
        elif profile:
            notes.remark(part, "kept, so rayform adds no rights to it; remove it to get a role with just what it needs")
    if "worker_profile" in identity and identity.pop("worker_policies", None):
        notes.todo(file.root["available_node_types"], "all workers share one profile, and some had Ray's rights on S3")
    if "head_profile" in identity and file.head:
        part, instead = file.head.config["IamInstanceProfile"], "or remove it, and list its policies in head_policies"
        if not ssh_from:
            fix = "give it AmazonSSMManagedInstanceCore, or put your address range in aws.ssh_from"
            notes.todo(part, f"SSH now goes through SSM, which the head's profile must allow; {fix}, {instead}")
        if "worker_profile" not in identity and file.workers:
            notes.todo(
                part, f"workers now have a role, so the head's profile needs iam:PassRole for it; add that, {instead}"
            )
    return identity


def buckets(file: RayFile, section: SpecKeys) -> SpecKeys:
    if {"head_profile", "worker_profile"} <= section["identity"].keys():
        return {}
    found: dict[str, dict[str, None]] = {"read": {}, "write": {}}
    for command in (each for part in file.commands() for each in commands_of(part.text)):
        paths = [word for word in command.words if "/" in word or word == "."]
        for path in paths if "--no-sign-request" not in command.words else ():
            if (named := re.match(r"s3://([a-z0-9][a-z0-9.-]+[a-z0-9])(/|$)", path)) and not is_placeholder(path):
                is_target = re.match(r"aws .*s3 (cp|sync|mv)", command.line) and path == paths[-1] and len(paths) > 1
                found["write" if is_target else "read"][named[1]] = None
    return {access: list(names) for access, names in found.items()}

"""AWS's part of the Ray config, and the checks that need no network."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rayform.aws import prices
from rayform.aws.catalog import catalog
from rayform.aws.policies import ecr_repository
from rayform.core.cost import Estimate, caps_of, group_limits
from rayform.core.machines import Choice, Machine, check_machines, choices
from rayform.core.names import bucket_name, digest, records_bucket
from rayform.core.plan import Contents, NodeType, RayConfig, TargetConfig, ssh_auth
from rayform.render.config import example_yaml
from rayform.spec import HEAD, AwsSettings, ClusterSpec, Finding, Group, Key, group_key

FindMachine = Callable[[str], Machine | None]

METADATA_OPTIONS = {"HttpEndpoint": "enabled", "HttpTokens": "required", "HttpPutResponseHopLimit": 1}
GPU_IMAGE_GB = 100
AUTOSCALER_SDK = "boto3"
_EXAMPLE_ACCOUNT = "123456789012"

OWNED_KEYS = {
    "InstanceType": "use machine",
    "ImageId": "use ami",
    "InstanceMarketOptions": "use spot",
    "IamInstanceProfile": "use aws.identity",
    "SubnetId": "use aws.network.subnets",
    "SubnetIds": "use aws.network.subnets",
    "NetworkInterfaces": "Ray cannot combine it with the cluster's subnets",
    "TagSpecifications": "use aws.tags",
    "LaunchTemplate": "remove it",
    "KeyName": "remove it",
    "DisableApiTermination": "destroy could not remove the node",
}


@dataclass(frozen=True)
class NodeIds:
    """What Pulumi made or looked up for one node type."""

    template_id: str
    template_version: int
    ami: str
    root_device: str
    subnets: Sequence[str]
    security_group_id: str
    profile_arn: str
    key_name: str
    placement_group: str | None = None


def settings(spec: ClusterSpec) -> AwsSettings:
    assert spec.aws
    return spec.aws


def check(spec: ClusterSpec, find_machine: FindMachine | None = None) -> Iterator[Finding]:
    for name, group in spec.groups.items():
        yield from _check_machines(group_key(name), group, find_machine or catalog().get)
        if not re.fullmatch(r"cr-[0-9a-f]{8,17}", group.capacity_reservation or "cr-00000000"):
            yield Finding(
                group_key(name, "capacity_reservation"),
                f"{group.capacity_reservation!r} is not an id such as cr-0123456789abcdef0",
            )
        for key in sorted(group.node_config.keys() & OWNED_KEYS.keys()):
            yield Finding(group_key(name, "node_config", key), "is rayform's to set", OWNED_KEYS[key])
    if spec.budget.hourly:  # The preview looks up the prices that are missing here.
        known = prices.prices(prices.billables(spec), open_client=None)
        yield from Estimate.of(group_limits(spec), known).too_dear(caps_of(spec))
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


def _check_machines(key: Key, group: Group, find_machine: FindMachine) -> Iterator[Finding]:
    yield from check_machines(key, group, find_machine, catalog(), "EC2 type", "m6i.xlarge")
    for machine in filter(None, map(find_machine, group.machine)):
        if group.placement_group and re.match(r"t\d|.*-flex", machine.name):
            yield Finding((*key, "placement_group"), f"cannot hold {machine.name}", "remove it, or choose another type")
        if group.ami is None and re.match(r"[pg][23]", machine.name):
            cause = f"the default GPU image cannot drive the {machine.gpu_model} of {machine.name}"
            yield Finding((*key, "machine"), cause, "choose a newer type, or set ami to an image that can")
        if machine.gpus and group.ami is None and group.disk_gb < GPU_IMAGE_GB:
            yield Finding(
                (*key, "disk_gb"), f"{group.disk_gb} is too small for the GPU image", f"use {GPU_IMAGE_GB} or more"
            )


def auth(aws: AwsSettings, cluster: str) -> RayConfig:
    proxy = (
        f"aws ssm start-session --region {aws.region} --target %h"
        " --document-name AWS-StartSSHSession --parameters portNumber=%p"
    )
    return ssh_auth(cluster, aws.ssh_user, None if aws.ssh_from else proxy)


def storage_url(spec: ClusterSpec, cluster: str, account: str) -> str | None:
    return f"s3://{bucket_name(cluster, account, settings(spec).region)}" if spec.storage is True else spec.storage_url


def has_records_bucket(spec: ClusterSpec) -> bool:
    """An existing profile gets no rights from us, so its head could not write into one."""
    return spec.keeps_records and settings(spec).identity.head_profile is None


def records_url(spec: ClusterSpec, cluster: str, account: str) -> str | None:
    if has_records_bucket(spec):
        return f"s3://{records_bucket(bucket_name(cluster, account, settings(spec).region))}"
    return f"{spec.storage_url}/rayform-records/{cluster}" if spec.keeps_records and spec.storage_url else None


def without_ids(spec: ClusterSpec, machines: Mapping[str, Machine]) -> TargetConfig:
    """The part of the target's config that needs no resource."""
    return TargetConfig(
        provider={},
        auth={},
        node_types=[
            NodeType(each.name, each.group, machines[each.machine], {}, bool(each.spot)) for each in choices(spec)
        ],
        tags=settings(spec).tags,
        billables=prices.billables(spec),
        autoscaler_packages=[AUTOSCALER_SDK],
        scratch_model="Amazon EC2 NVMe Instance Storage",
        credential_helper=lambda image: ("ecr-login", "amazon-ecr-credential-helper") if ecr_repository(image) else (),
    )


def target_config(
    spec: ClusterSpec,
    cluster: str,
    account: str,
    machines: Mapping[str, Machine],
    ids: Mapping[str, NodeIds],
    public: bool,
) -> TargetConfig:
    aws, known = settings(spec), without_ids(spec, machines)
    return replace(
        known,
        provider={
            "type": "aws",
            "region": aws.region,
            # Stopped nodes keep billing for their disks, and `ray down` never sees them again.
            "cache_stopped_nodes": False,
            "use_internal_ips": not (aws.ssh_from and public),
        },
        auth=auth(aws, cluster),
        node_types=[
            replace(node_type, node_config=_node_config(choice, spec.groups[choice.group], ids[choice.name]))
            for node_type, choice in zip(known.node_types, choices(spec), strict=True)
        ],
        storage_url=storage_url(spec, cluster, account),
        records_url=records_url(spec, cluster, account),
    )


def _node_config(choice: Choice, group: Group, ids: NodeIds) -> RayConfig:
    """Repeats what the template holds, so that a reader of the YAML sees what is launched."""
    disk = {"VolumeSize": group.disk_gb, "VolumeType": "gp3", "Encrypted": True, "DeleteOnTermination": True}
    config: dict[str, Any] = {
        "LaunchTemplate": {"LaunchTemplateId": ids.template_id, "Version": str(ids.template_version)},
        "InstanceType": choice.machine,
        "ImageId": ids.ami,
        "KeyName": ids.key_name,
        "IamInstanceProfile": {"Arn": ids.profile_arn},
        "SubnetIds": list(ids.subnets),
        "SecurityGroupIds": [ids.security_group_id],
        "BlockDeviceMappings": [{"DeviceName": ids.root_device, "Ebs": disk}],
        "MetadataOptions": dict(METADATA_OPTIONS),
    }
    if ids.placement_group:
        config["Placement"] = {"GroupName": ids.placement_group}
    # A reservation is for one machine type.
    if group.capacity_reservation and choice.name == choice.group:
        target = {"CapacityReservationId": group.capacity_reservation}
        config["CapacityReservationSpecification"] = {"CapacityReservationTarget": target}
    if choice.spot:
        options = {"SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate"}
        if choice.spot.max_price:
            options["MaxPrice"] = price_text(choice.spot.max_price)
        config["InstanceMarketOptions"] = {"MarketType": "spot", "SpotOptions": options}
    return config


def price_text(price: float) -> str:
    return f"{price:.6f}".rstrip("0").rstrip(".")


def example(spec: ClusterSpec, cluster: str) -> TargetConfig:
    aws = settings(spec)

    def made_up(kind: str, *seed: str) -> str:
        return f"{kind}-0000{digest(seed, 13)}"

    def profile_arn(group: str) -> str:
        role = HEAD if group == HEAD else "worker"
        profile = str(getattr(aws.identity, f"{role}_profile") or f"{cluster}-{role}")
        return profile if profile.startswith("arn:") else f"arn:aws:iam::{_EXAMPLE_ACCOUNT}:instance-profile/{profile}"

    own = aws.network.subnets
    subnets = list(map(str, own)) if isinstance(own, tuple) else [made_up("subnet", z) for z in aws.zones or "abc"]
    ids = {
        choice.name: NodeIds(
            template_id=made_up("lt", choice.name),
            template_version=1,
            ami=str(spec.groups[choice.group].ami or made_up("ami", choice.machine)),
            root_device="/dev/sda1",
            subnets=subnets[:1] if spec.groups[choice.group].placement_group else subnets,
            security_group_id=made_up("sg"),
            profile_arn=profile_arn(choice.group),
            key_name=cluster,
            placement_group=f"{cluster}-{choice.group}" if spec.groups[choice.group].placement_group else None,
        )
        for choice in choices(spec)
    }
    return target_config(spec, cluster, _EXAMPLE_ACCOUNT, catalog(), ids, public=not aws.network.private)


def render(spec: ClusterSpec, cluster: str, contents: Contents) -> str:
    return example_yaml(spec, cluster, example(spec, cluster), contents)

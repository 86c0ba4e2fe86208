"""AWS's part of the Ray config, and the checks that need no network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rayform.aws import prices
from rayform.aws.catalog import catalog
from rayform.aws.policies import ecr_repository
from rayform.core.machines import Choice, Machine, choices
from rayform.core.names import bucket_name, digest, records_bucket
from rayform.core.plan import Contents, NodeMount, NodeType, RayConfig, TargetConfig, ssh_auth
from rayform.render.config import example_yaml
from rayform.spec import HEAD, AwsSettings, ClusterSpec, Group

METADATA_OPTIONS = {"HttpEndpoint": "enabled", "HttpTokens": "required", "HttpPutResponseHopLimit": 1}
AUTOSCALER_SDK = "boto3"
_EXAMPLE_ACCOUNT = "123456789012"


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
    is_capacity_block: bool = False


def settings(spec: ClusterSpec) -> AwsSettings:
    assert spec.aws
    return spec.aws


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
            NodeType(
                each.name,
                each.group,
                machines[each.machine],
                {},
                bool(each.spot),
                efa_interfaces=machines[each.machine].efa_interfaces * spec.groups[each.group].fast_network,
            )
            for each in choices(spec)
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
    addresses: Mapping[str, str],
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
            replace(
                node_type,
                node_config=_node_config(choice, spec.groups[choice.group], machines[choice.machine], ids[choice.name]),
            )
            for node_type, choice in zip(known.node_types, choices(spec), strict=True)
        ],
        mounts=NodeMount.all_of(spec.mounts, addresses),
        storage_url=storage_url(spec, cluster, account),
        records_url=records_url(spec, cluster, account),
    )


def _node_config(choice: Choice, group: Group, machine: Machine, ids: NodeIds) -> RayConfig:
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
    if group.fast_network:
        shared = {"SubnetId": config.pop("SubnetIds")[0], "Groups": config.pop("SecurityGroupIds")}
        config["NetworkInterfaces"] = [each | shared for each in _efa_interfaces(machine)]
    if ids.is_capacity_block:
        config["InstanceMarketOptions"] = {"MarketType": "capacity-block"}
    if choice.reservation:
        target = {"CapacityReservationId": choice.reservation}
        config["CapacityReservationSpecification"] = {"CapacityReservationTarget": target}
    if choice.spot:
        options = {"SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate"}
        if choice.spot.max_price:
            options["MaxPrice"] = price_text(choice.spot.max_price)
        config["InstanceMarketOptions"] = {"MarketType": "spot", "SpotOptions": options}
    return config


def _efa_interfaces(machine: Machine) -> list[RayConfig]:
    """Only the first takes an address. On a machine with one card more than it has EFAs, that one has no EFA."""
    has_plain_card = 1 < machine.efa_interfaces < machine.network_cards
    kinds = ["interface" if has_plain_card else "efa", *["efa-only"] * (machine.efa_interfaces - 1 + has_plain_card)]
    return [
        {"NetworkCardIndex": card, "DeviceIndex": min(card, 1), "InterfaceType": kind, "DeleteOnTermination": True}
        for card, kind in enumerate(kinds)
    ]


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
            subnets=subnets[:1] if spec.groups[choice.group].is_placed else subnets,
            security_group_id=made_up("sg"),
            profile_arn=profile_arn(choice.group),
            key_name=cluster,
            placement_group=f"{cluster}-{choice.group}" if spec.groups[choice.group].is_placed else None,
        )
        for choice in choices(spec)
    }
    addresses = {
        path: f"{made_up('fs', path)}.{each.kind}.{aws.region}.amazonaws.com{'@tcp:/example' if each.fsx else ':/'}"
        for path, each in spec.mounts.items()
        if each.efs or each.fsx
    }
    return target_config(spec, cluster, _EXAMPLE_ACCOUNT, catalog(), ids, not aws.network.private, addresses)


def render(spec: ClusterSpec, cluster: str, contents: Contents) -> str:
    return example_yaml(spec, cluster, example(spec, cluster), contents)

"""The `aws` section."""

from collections.abc import Iterator, Mapping
from ipaddress import IPv4Network
from typing import Annotated, Any

from pydantic import AfterValidator

from rayform.spec.declarations import AWS, OnChange
from rayform.spec.findings import Finding, InvalidValueError
from rayform.spec.networks import Cidr, Revision, SshSource, SshUser
from rayform.spec.storage import BUCKET_PATH
from rayform.spec.target import DigestSlots, TargetSettings
from rayform.spec.values import Many, MaybeOutput, Model, Text, matching


def _vpc_range(text: str) -> str:
    if not 16 <= IPv4Network(text).prefixlen <= 24:
        raise ValueError(f"must be between a /16 and a /24, not {text}")
    return text


def _tag_key(key: str) -> str:
    if key == "Name" or key.lower().startswith(("ray-", "rayform-", "aws:")):
        raise InvalidValueError(
            "is reserved: Ray finds its nodes by Name and ray-* tags, and AWS owns aws:*", "rename it"
        )
    return key


Region = Annotated[Text, matching(r"[a-z]{2,4}(-[a-z]+)+-\d+", "a region such as us-west-2")]
VpcId = Annotated[Text, matching(r"vpc-[0-9a-f]{8,17}", "a VPC id such as vpc-0123456789abcdef0")]
SubnetId = Annotated[Text, matching(r"subnet-[0-9a-f]{8,17}", "a subnet id such as subnet-0123456789abcdef0")]
AmiId = Annotated[Text, matching(r"ami-[0-9a-f]{8,17}", "an AMI id such as ami-0123456789abcdef0")]
PolicyArn = Annotated[Text, matching(r"arn:[\w-]+:iam::\w+:policy/\S+", "the ARN of an IAM policy")]
Profile = Annotated[
    Text,
    matching(r"(arn:[\w-]+:iam::\d+:instance-profile/(\S+/)?)?[\w+=,.@-]+", "an instance profile's name or ARN"),
]
TagKey = Annotated[Text, matching(r"[\w .:/=+@-]{1,128}", "a tag key"), AfterValidator(_tag_key)]
TagValue = Annotated[
    Text,
    matching(r"(?:[\w .:/=+@-]|[^\0-\x7f]){0,256}", "a tag value: IAM allows letters, digits and _.:/=+@-"),
]


class AwsNetwork(Model):
    cidr: Annotated[Cidr, AfterValidator(_vpc_range), OnChange.CLUSTER, AWS] = "10.42.0.0/16"
    """The new VPC's range, from /16 to /24."""
    private: Annotated[bool, OnChange.CLUSTER, AWS] = False
    """Private subnets behind one NAT gateway, which bills by the hour."""
    vpc: Annotated[MaybeOutput[VpcId] | None, OnChange.LIVE, AWS] = None
    """Your own VPC. The subnets are checked against it."""
    subnets: Annotated[MaybeOutput[Many[MaybeOutput[SubnetId]]] | None, OnChange.CLUSTER, AWS] = None
    """Your own subnets, which are left as they are."""


class AwsIdentity(Model):
    policies: Annotated[Many[MaybeOutput[PolicyArn]], OnChange.LIVE, AWS] = ()
    """Policy ARNs for both roles."""
    head_policies: Annotated[Many[MaybeOutput[PolicyArn]], OnChange.LIVE, AWS] = ()
    """Policy ARNs for the head's role."""
    worker_policies: Annotated[Many[MaybeOutput[PolicyArn]], OnChange.LIVE, AWS] = ()
    """Policy ARNs for the workers' role."""
    permissions_boundary: Annotated[MaybeOutput[PolicyArn] | None, OnChange.LIVE, AWS] = None
    """A boundary policy's ARN, for both roles."""
    head_profile: Annotated[MaybeOutput[Profile] | None, OnChange.HEAD, AWS] = None
    """An existing instance profile's name or ARN. It gets no rights from rayform."""
    worker_profile: Annotated[MaybeOutput[Profile] | None, OnChange.WORKERS, AWS] = None
    """An existing instance profile for the workers. It gets no rights from rayform."""


class AwsGroupKeys(Model):
    ami: Annotated[MaybeOutput[AmiId] | None, OnChange.NODES, AWS] = None
    """Your own AMI."""
    tags: Annotated[dict[TagKey, TagValue], OnChange.NODES, AWS.elsewhere(gcp="use node_config.labels")] = {}
    """Tags for this group's instances and volumes, beside `aws.tags`."""


class AwsSettings(TargetSettings):
    STORAGE_FORM = (f"s3://{BUCKET_PATH}", "a URL such as s3://my-bucket/results")
    DIGEST_SLOTS = DigestSlots(location=("region", None, None, "zones"), identity=("profile", None))

    region: Annotated[Region, OnChange.CLUSTER, AWS]
    """The region, such as `us-west-2`."""
    zones: Annotated[Many[Text], OnChange.CLUSTER, AWS] = ()
    """Where to make subnets. By default, each zone that offers one of the machines."""
    network: Annotated[AwsNetwork, OnChange.PER_KEY, AWS] = AwsNetwork()
    """The network."""
    ssh_from: Annotated[Many[SshSource], OnChange.LIVE, AWS] = ()
    """Ranges that may use SSH. With none, SSH goes through SSM."""
    ssh_user: Annotated[SshUser, OnChange.NODES, AWS] = "ubuntu"
    """The machine image's user."""
    identity: Annotated[AwsIdentity, OnChange.PER_KEY, AWS] = AwsIdentity()
    """What the nodes may do."""
    image_revision: Annotated[Revision, OnChange.NODES_ON_NEWEST_IMAGE, AWS] = "1"
    """Change this to any other value to move to the newest machine images."""
    tags: Annotated[dict[TagKey, TagValue], OnChange.LIVE, AWS] = {}
    """Tags for all resources, instances and volumes."""

    @staticmethod
    def has_fixed_image(group: Mapping[str, Any]) -> bool:
        return "ami" in group

    def findings(self) -> Iterator[Finding]:
        network, identity = self.network, self.identity
        for index, zone in enumerate(self.zones):
            if zone[:-1] != self.region or zone[-1] not in "abcdefgh":
                yield Finding(
                    ("aws", "zones", index), f"{zone} is not in {self.region}", f"use a zone such as {self.region}a"
                )
        if network.subnets is None:
            if network.vpc is not None:
                yield Finding(("aws", "network", "vpc"), "needs subnets beside it", "list the ones to use")
        elif network.subnets == ():
            yield Finding(("aws", "network", "subnets"), "is empty", "list at least one, or remove it")
        else:
            unused = [("network", key) for key in ("cidr", "private") if key in network.model_fields_set]
            for key in unused + ([("zones",)] if self.zones else []):
                yield Finding(("aws", *key), "has no effect on your own subnets", "remove it")
        for role in ("head", "worker"):
            if getattr(identity, f"{role}_profile") is not None and getattr(identity, f"{role}_policies"):
                cause = f"an existing {role}_profile is never modified"
                yield Finding(("aws", "identity", f"{role}_policies"), cause, "attach these to its role yourself")

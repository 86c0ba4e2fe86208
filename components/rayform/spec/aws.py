"""The `aws` section."""

from collections.abc import Iterator
from ipaddress import IPv4Network
from typing import Annotated

from pydantic import AfterValidator

from rayform.spec.networks import Cidr, Revision, SshSource, SshUser
from rayform.spec.problems import Problem
from rayform.spec.values import Many, MaybeOutput, Model, Text, matching


def _vpc_range(text: str) -> str:
    if not 16 <= IPv4Network(text).prefixlen <= 24:
        raise ValueError("must be between a /16 and a /24")
    return text


def _tag_key(key: str) -> str:
    if key == "Name" or key.lower().startswith(("ray-", "rayform-", "aws:")):
        raise ValueError("is reserved: Ray finds its nodes by Name and ray-* tags, and AWS owns aws:*")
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
    cidr: Annotated[Cidr, AfterValidator(_vpc_range)] = "10.42.0.0/16"
    """The new VPC's range, from /16 to /24."""
    private: bool = False
    """Private subnets behind one NAT gateway, which bills by the hour."""
    vpc: MaybeOutput[VpcId] | None = None
    """Your own VPC. The subnets are checked against it."""
    subnets: MaybeOutput[Many[MaybeOutput[SubnetId]]] | None = None
    """Your own subnets, which are left as they are."""


class AwsIdentity(Model):
    policies: Many[MaybeOutput[PolicyArn]] = ()
    """Policy ARNs for both roles."""
    head_policies: Many[MaybeOutput[PolicyArn]] = ()
    """Policy ARNs for the head's role."""
    worker_policies: Many[MaybeOutput[PolicyArn]] = ()
    """Policy ARNs for the workers' role."""
    permissions_boundary: MaybeOutput[PolicyArn] | None = None
    """A boundary policy's ARN, for both roles."""
    head_profile: MaybeOutput[Profile] | None = None
    """An existing instance profile's name or ARN. It gets no rights from rayform."""
    worker_profile: MaybeOutput[Profile] | None = None
    """The same, for workers."""


class AwsSettings(Model):
    region: Region
    """Such as `us-west-2`."""
    zones: Many[Text] = ()
    """Where to make subnets. By default, each zone that offers one of the machines."""
    network: AwsNetwork = AwsNetwork()
    """The network."""
    ssh_from: Many[SshSource] = ()
    """Ranges that may use SSH. With none, SSH goes through SSM."""
    ssh_user: SshUser = "ubuntu"
    """The machine image's user."""
    identity: AwsIdentity = AwsIdentity()
    """What the nodes may do."""
    image_revision: Revision = "1"
    """Any change to it moves to the newest machine images."""
    tags: dict[TagKey, TagValue] = {}
    """Tags for all resources, instances and volumes."""

    def problems(self) -> Iterator[Problem]:
        network, identity = self.network, self.identity
        for index, zone in enumerate(self.zones):
            if zone[:-1] != self.region or zone[-1] not in "abcdefgh":
                yield Problem(("aws", "zones", index), f"{zone!r} is not a zone such as {self.region}a")
        if network.subnets is None:
            if network.vpc is not None:
                yield Problem(("aws", "network", "vpc"), "needs subnets beside it; list the ones to use")
        elif network.subnets == ():
            yield Problem(("aws", "network", "subnets"), "is empty; list at least one, or remove it")
        else:
            unused = [("network", key) for key in ("cidr", "private") if key in network.model_fields_set]
            for key in unused + ([("zones",)] if self.zones else []):
                yield Problem(("aws", *key), "has no effect on your own subnets; remove it")
        for role in ("head", "worker"):
            if getattr(identity, f"{role}_profile") is not None and getattr(identity, f"{role}_policies"):
                message = f"an existing {role}_profile is never modified; attach these to its role yourself"
                yield Problem(("aws", "identity", f"{role}_policies"), message)

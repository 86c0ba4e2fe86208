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
    if key == "Name" or key.lower().startswith(("ray-", "aws:")):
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
    private: bool = False
    vpc: MaybeOutput[VpcId] | None = None
    subnets: MaybeOutput[Many[MaybeOutput[SubnetId]]] | None = None


class AwsIdentity(Model):
    policies: Many[MaybeOutput[PolicyArn]] = ()
    head_policies: Many[MaybeOutput[PolicyArn]] = ()
    worker_policies: Many[MaybeOutput[PolicyArn]] = ()
    permissions_boundary: MaybeOutput[PolicyArn] | None = None
    head_profile: MaybeOutput[Profile] | None = None
    worker_profile: MaybeOutput[Profile] | None = None


class AwsSettings(Model):
    region: Region
    zones: Many[Text] = ()
    network: AwsNetwork = AwsNetwork()
    ssh_from: Many[SshSource] = ()
    ssh_user: SshUser = "ubuntu"
    identity: AwsIdentity = AwsIdentity()
    image_revision: Revision = "1"
    tags: dict[TagKey, TagValue] = {}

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

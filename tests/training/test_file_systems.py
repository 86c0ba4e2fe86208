"""Opening existing file systems to a cluster, against moto."""

import boto3
import pytest
from moto import mock_aws

from rayform.aws.file_systems import FileSystem, FileSystemRequest
from rayform.core.errors import LaunchError

pytestmark = pytest.mark.training

REGION = "us-west-2"


@pytest.fixture
def ec2(monkeypatch, home):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with mock_aws():
        yield boto3.resource("ec2", REGION)


@pytest.fixture
def vpc(ec2):
    made = ec2.create_vpc(CidrBlock="10.1.0.0/16")
    made.zones = {
        f"{REGION}{letter}": made.create_subnet(CidrBlock=f"10.1.{at}.0/24", AvailabilityZone=f"{REGION}{letter}").id
        for at, letter in enumerate("ab")
    }
    made.nodes, made.theirs = (
        made.create_security_group(GroupName=name, Description=name) for name in ("nodes", "theirs")
    )
    return made


def opened(network, kind, name, **more):
    given = {"is_new": False, "vpc": network.id, "security_group": network.nodes.id, "subnets": network.zones} | more
    return FileSystem(
        FileSystemRequest(place={"account": "123456789012", "region": REGION}, kind=kind, name=name, **given), {}
    )


def ports(group):
    group.reload()
    return sorted(rule["FromPort"] for rule in group.ip_permissions)


def test_an_existing_efs_gets_what_it_lacks_and_is_left_as_it_was(vpc):
    efs = boto3.client("efs", REGION)
    id_ = efs.create_file_system(CreationToken="theirs")["FileSystemId"]
    efs.create_mount_target(FileSystemId=id_, SubnetId=vpc.zones[f"{REGION}a"], SecurityGroups=[vpc.theirs.id])

    def state():
        return len(efs.describe_mount_targets(FileSystemId=id_)["MountTargets"]), ports(vpc.theirs)

    with pytest.raises(LaunchError, match=f"is in {vpc.id}; set aws.network.subnets"):
        opened(vpc, "efs", id_, vpc="vpc-0000000a").attach()
    for _ in range(2):
        assert (opened(vpc, "efs", id_).attach(), state()) == (f"{id_}.efs.{REGION}.amazonaws.com:/", (2, [2049]))
    assert (opened(vpc, "efs", id_).detach(), state()) == ("", (1, []))


def test_a_new_efs_is_kept_and_found_again(vpc):
    address = opened(vpc, "efs", "train-dev", is_new=True).attach()
    assert (
        f"kept the EFS file system {address.partition('.')[0]}" in opened(vpc, "efs", "train-dev", is_new=True).detach()
    )
    assert opened(vpc, "efs", "train-dev", is_new=True).attach() == address


def test_lustre_and_the_nodes_may_reach_each_other_until_the_end(vpc, ec2, monkeypatch):
    interface = ec2.create_network_interface(SubnetId=vpc.zones[f"{REGION}a"], Groups=[vpc.theirs.id])
    described = {  # moto leaves most of these out.
        "FileSystemType": "LUSTRE",
        "VpcId": vpc.id,
        "NetworkInterfaceIds": [interface.id],
        "DNSName": "fs-1.fsx.example.com",
        "LustreConfiguration": {"MountName": "abcd"},
    }
    monkeypatch.setattr(FileSystem, "_lustre", lambda self: described)
    assert opened(vpc, "fsx", "fs-1").attach() == "fs-1.fsx.example.com@tcp:/abcd"
    assert [ports(vpc.theirs), ports(vpc.nodes)] == [[988, 1018]] * 2
    opened(vpc, "fsx", "fs-1").detach()
    assert [ports(vpc.theirs), ports(vpc.nodes)] == [[]] * 2

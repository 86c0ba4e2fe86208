import json

import pulumi
import pytest

from rayform.aws.identity import Identity, IdentityArgs
from rayform.aws.images import Image, ImageArgs
from rayform.aws.network import Network, NetworkArgs
from rayform.aws.templates import NodeTemplate, NodeTemplateArgs
from tests.mocks import ZONES

REGION = "us-west-2"


def network(cloud, **args):
    return cloud.run(lambda: Network("n", NetworkArgs(region=REGION, **args)).subnet_ids)


def test_a_network_has_a_subnet_per_zone_and_an_s3_endpoint(cloud):
    assert len(network(cloud, zones=[ZONES[0], ZONES[2]])) == 2
    subnets = {each["availabilityZone"]: each["cidrBlock"] for each in cloud.inputs("Subnet").values()}
    assert subnets == {ZONES[0]: "10.42.0.0/20", ZONES[2]: "10.42.32.0/20"}
    assert cloud.one("VpcEndpoint")["routeTableIds"] == ["n-public-RouteTable-id"]
    assert not cloud.all("NatGateway")


def test_the_security_group_is_open_within_itself_only(cloud):
    network(cloud, zones=ZONES)
    rule = cloud.one("SecurityGroupIngressRule")
    assert rule["referencedSecurityGroupId"] == rule["securityGroupId"]


def test_listed_ranges_get_ssh_and_nothing_else(cloud):
    network(cloud, zones=ZONES, ssh_from=["203.0.113.0/24"])
    rule = cloud.inputs("SecurityGroupIngressRule")["n-ssh-203.0.113.0/24"]
    assert (rule["cidrIpv4"], rule["ipProtocol"], rule["fromPort"], rule["toPort"]) == ("203.0.113.0/24", "tcp", 22, 22)


def test_private_nodes_leave_through_one_nat_gateway(cloud):
    assert network(cloud, zones=ZONES[:2], private=True) == [f"n-private-{zone}-Subnet-id" for zone in ZONES[:2]]
    assert not any(each["mapPublicIpOnLaunch"] for each in cloud.inputs("Subnet").values())
    assert cloud.one("NatGateway")["subnetId"] == f"n-public-{ZONES[0]}-Subnet-id"
    assert cloud.inputs("Route")["n-private"]["natGatewayId"] == f"n-nat-{ZONES[0]}-NatGateway-id"
    assert cloud.one("VpcEndpoint")["routeTableIds"] == ["n-private-RouteTable-id"]


def test_a_new_vpc_gets_a_new_internet_gateway(cloud):
    network(cloud, zones=ZONES[:1])
    assert cloud.all("InternetGateway")[0].options.replace_on_changes == ["vpcId"]


def test_own_subnets_get_only_a_security_group(cloud):
    assert network(cloud, subnet_ids=["subnet-0000000a"]) == ["subnet-0000000a"]
    kinds = {each.type.split(":")[-1] for each in cloud.resources.values()}
    assert kinds == {"Network", "SecurityGroup", "SecurityGroupIngressRule", "SecurityGroupEgressRule"}
    assert cloud.one("SecurityGroup")["vpcId"] == "vpc-0000000a"


def test_own_subnets_in_another_vpc_are_refused(cloud):
    with pytest.raises(pulumi.RunError, match="must be in one VPC"):
        network(cloud, subnet_ids=["subnet-0000000a"], vpc_id="vpc-0000000b")


def identity(cloud, **args):
    parts = {"subnet_ids": ["subnet-a"], "security_group_ids": ["sg-a"], "key_name": "k"}
    cloud.run(lambda: Identity("i", IdentityArgs(cluster_name="c", region=REGION, **parts, **args)).head_role_arn)
    return {
        name: {each["Sid"]: each for each in json.loads(policy["policy"])["Statement"]}
        for name, policy in cloud.inputs("RolePolicy").items()
    }


def test_head_and_workers_have_roles_of_their_own(cloud):
    policies = identity(cloud, read_buckets=["data"], worker_policies=["arn:a"], permissions_boundary="arn:b")
    assert policies["i-head"]["PassWorkerRole"]["Resource"][0].endswith("Role/i-worker")
    assert set(policies["i-worker"]) == {"SessionManager", "ReadObjects", "ListBuckets"}
    assert [each["permissionsBoundary"] for each in cloud.inputs("Role").values()] == ["arn:b", "arn:b"]
    assert cloud.one("RolePolicyAttachment") == {"role": "c-us-west-2-worker", "policyArn": "arn:a"}
    assert len(cloud.all("InstanceProfile")) == 2


def test_an_existing_profile_is_left_alone_and_its_role_may_be_passed(cloud):
    policies = identity(cloud, worker_profile="arn:aws:iam::123456789012:instance-profile/team/mine")
    assert list(cloud.inputs("Role")) == list(policies) == ["i-head"]
    assert policies["i-head"]["PassWorkerRole"]["Resource"] == ["arn:aws:iam::123456789012:role/behind-mine"]


@pytest.mark.parametrize(
    ("architecture", "gpu", "path"),
    [
        ("x86_64", False, "canonical/ubuntu/server/24.04/stable/current/amd64"),
        ("arm64", False, "canonical/ubuntu/server/24.04/stable/current/arm64"),
        ("x86_64", True, "deeplearning/ami/x86_64"),
        ("arm64", True, "deeplearning/ami/arm64"),
    ],
)
def test_the_image_fits_the_architecture_and_gpu(cloud, architecture, gpu, path):
    assert path in cloud.run(lambda: Image("i", ImageArgs(region=REGION, architecture=architecture, gpu=gpu)).ami)


def test_a_template_is_encrypted_tagged_and_requires_imdsv2(cloud):
    parts = {"ami": "ami-a", "profile_arn": "arn:p", "security_group_id": "sg-a", "key_name": "k"}
    args = NodeTemplateArgs(
        cluster_name="c", region=REGION, machine="i4i.large", spot=True, max_price=0.3, tags={"team": "ml"}, **parts
    )
    assert cloud.run(lambda: NodeTemplate("t", args).version) == 7
    template = cloud.one("LaunchTemplate")
    disk = {"volumeSize": 100, "volumeType": "gp3", "encrypted": "true", "deleteOnTermination": "true"}
    assert template["blockDeviceMappings"][0]["ebs"] == disk
    assert template["metadataOptions"]["httpTokens"] == "required"
    assert template["instanceMarketOptions"]["spotOptions"]["maxPrice"] == "0.3"
    tags = {"team": "ml", "ray-cluster-name": "c"}
    assert template["tagSpecifications"] == [{"resourceType": kind, "tags": tags} for kind in ("instance", "volume")]

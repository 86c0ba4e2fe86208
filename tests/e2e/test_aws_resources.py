"""Changes to a stack's AWS resources, with no nodes. The deployer's policy must cover every call."""

import json

import pytest

from rayform.spec.load import merge
from tests.rig.aws_actions import deployer_checks
from tests.rig.aws_faults import slow
from tests.rig.iam import denied
from tests.rig.paths import REPOSITORY

pytestmark = [pytest.mark.aws, pytest.mark.extended]

DEPLOYER_POLICY = json.loads((REPOSITORY / "deployer/aws-policy.json").read_text())
SPEC = {
    "name": "resources",
    "aws": {"region": "us-west-2", "zones": ["us-west-2b"], "network": {"cidr": "10.52.0.0/16"}},
    "head": {"machine": "m6i.large", "run_tasks": True},
    "launch": False,
}


def assert_the_deployer_may(aws, first_call):
    assert (
        denied(DEPLOYER_POLICY, [each for call in aws.deployers_calls(first_call) for each in deployer_checks(call)])
        == []
    )


def test_a_network_turns_private_gets_a_new_first_zone_and_turns_public_again(aws, aws_project):
    before, first_call, ec2 = aws.inventory(), len(aws.calls), aws.client("ec2")
    private = {"network": {"private": True}}
    project = aws_project("dev", merge(SPEC, {"aws": private}))

    def nat_zones(**settings):
        project.configure(merge(SPEC, {"aws": settings}))
        project.up()
        in_vpc = [{"Name": "vpc-id", "Values": [project.outputs()["vpc_id"]]}]
        zones = {each["SubnetId"]: each["AvailabilityZone"] for each in ec2.describe_subnets(Filters=in_vpc)["Subnets"]}
        gateways = ec2.describe_nat_gateways(Filters=in_vpc)["NatGateways"]
        return [zones[each["SubnetId"]] for each in gateways if each["State"] != "deleted"]

    with aws.failing(slow("AttachInternetGateway", 3)):
        assert nat_zones(**private) == ["us-west-2b"]
    assert nat_zones(**private, zones=["us-west-2a", "us-west-2b"]) == ["us-west-2a"]
    assert nat_zones(zones=["us-west-2a", "us-west-2b"]) == []
    project.destroy()
    assert aws.inventory() == before
    assert_the_deployer_may(aws, first_call)


def test_a_bucket_with_data_outlives_destroy_and_is_found_again_and_an_empty_one_goes(aws, aws_project):
    first_call, s3 = len(aws.calls), aws.client("s3")
    policy = "arn:aws:iam::aws:policy/ReadOnlyAccess"
    identity = {"policies": [policy], "permissions_boundary": policy}
    rich = {
        "aws": {"tags": {"team": "ml"}, "identity": identity, "ssh_from": "10.0.0.0/8"},
        "head": {"placement_group": True},
    }
    project = aws_project("dev", merge(SPEC, rich | {"storage": True, "name": "stored"}))
    project.up()
    url = project.outputs()["storage_url"]
    bucket = {"Bucket": url.removeprefix("s3://")}
    assert all(s3.get_public_access_block(**bucket)["PublicAccessBlockConfiguration"].values())
    assert "AES256" in repr(s3.get_bucket_encryption(**bucket))
    s3.put_object(**bucket, Key="checkpoint", Body=b"weights")

    project.configure(merge(SPEC, {"storage": True, "name": "stored"}))
    project.up("--refresh")
    assert f"kept {url}, because it holds data" in project.destroy()

    project.up()
    assert project.outputs()["storage_url"] == url
    assert s3.get_object(**bucket, Key="checkpoint")["Body"].read() == b"weights"
    s3.delete_object(**bucket, Key="checkpoint")
    assert "kept" not in project.destroy()
    assert bucket["Bucket"] not in repr(s3.list_buckets())
    assert_the_deployer_may(aws, first_call)

"""The other ways to use the AWS target."""

import urllib.error
import urllib.request

import pytest

from tests.rig.hosts import LAUNCHER
from tests.rig.project import eventually

pytestmark = [pytest.mark.aws, pytest.mark.extended]


def test_launch_false_with_stock_ray_commands_in_the_users_own_subnet(aws, aws_project):
    ec2 = aws.client("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.50.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.50.0.0/20", AvailabilityZone="us-west-2a")["Subnet"]["SubnetId"]
    ec2.modify_subnet_attribute(SubnetId=subnet, MapPublicIpOnLaunch={"Value": True})
    before, own = aws.inventory(), ec2.describe_subnets(SubnetIds=[subnet])["Subnets"]
    settings = {"network": {"vpc": vpc, "subnets": [subnet]}, "ssh_from": [f"{LAUNCHER}/32"]}
    project = aws_project("dev", overrides={"launch": False, "aws": settings})
    project.up()
    outputs = project.outputs()
    name = outputs["cluster_name"]
    assert aws.instances(name) == []

    config = project.folder / "ray_cluster.yaml"
    config.write_text(outputs["ray_cluster_yaml"])
    # ssh finds ~ in the password file.
    (project.folder / "passwd").write_text(f"root:x:0:0::{project.home}:/bin/sh\n")
    stock_ray = ["unshare", "--mount", "sh", "-c", 'mount --bind passwd /etc/passwd && exec .venv/bin/ray "$@"', "ray"]
    project.run(*stock_ray, "up", config, "--yes", RAY_AUTH_TOKEN="the-users-own", RAY_USAGE_STATS_ENABLED="0")
    assert project.python_on_head("result = ray.get(on_group('cpu', lambda: 6 * 7))") == 42

    def jobs(token):
        request = urllib.request.Request(
            "http://127.0.0.1:8265/api/jobs/", headers={"Authorization": f"Bearer {token}"}
        )
        try:
            return urllib.request.urlopen(request).status
        except urllib.error.URLError as error:
            return getattr(error, "code", None)

    tunnel = project.start(*stock_ray, "dashboard", config)
    assert eventually(lambda: jobs(outputs["auth_token"])) == 200
    assert jobs("the-users-own") in (401, 403)
    project.ray("down", "--yes")
    tunnel.communicate(timeout=60)
    assert aws.instances(name, states=["running"]) == []

    project.ray("up", "--yes")
    project.destroy()
    assert aws.inventory() == before
    assert ec2.describe_subnets(SubnetIds=[subnet])["Subnets"][0] | {"AvailableIpAddressCount": 0} == own[0] | {
        "AvailableIpAddressCount": 0
    }


PROGRAM = """
import pulumi, pulumi_aws as aws
from rayform import RayCluster

provider = aws.Provider("ml", region="us-east-1", assume_roles=[{"roleArn": "arn:aws:iam::222222222222:role/deploy"}])
spec = {
    "name": "lib",
    "aws": {"region": "us-west-2", "zones": ["us-west-2b"], "network": {"private": True, "cidr": "10.51.0.0/16"}},
    "head": {"machine": "m6i.large", "run_tasks": True},
}
cluster = RayCluster("lib", spec, pulumi.ResourceOptions(providers=[provider]))
pulumi.export("cluster_name", cluster.cluster_name)
"""


def test_as_a_library_with_private_subnets_and_a_role_in_another_account(aws, aws_project):
    aws.publish_images("us-west-2", account="222222222222")
    project = aws_project("library")
    (project.folder / "__main__.py").write_text(PROGRAM)

    without_ssm = project.environment["PATH"].split(":", 1)[1]
    assert "session-manager-plugin is not on the PATH" in project.up(fails=True, PATH=without_ssm)
    assert aws.instances() == []

    project.up()
    (head,) = aws.instances(project.outputs()["cluster_name"])
    assert (head.ec2_backend.account_id, head.public_ip) == ("222222222222", None)
    project.pulumi("preview", "--expect-no-changes")
    project.destroy()
    assert aws.instances() == []
    assert aws.deleted_in_use == []

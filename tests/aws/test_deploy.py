import json

import pulumi
import pulumi_aws
import pytest
import yaml
from pulumi.runtime import rpc

from rayform import RayCluster
from rayform.spec.load import merge
from tests.mocks import ZONES
from tests.specs import AWS


def deploy(cloud, config=None, **changes):
    return cloud.run(lambda: RayCluster("ray", merge(AWS, changes)).outputs, config=config)


def node_configs(outputs):
    node_types = yaml.safe_load(outputs["ray_cluster_yaml"])["available_node_types"]
    return {name: each["node_config"] for name, each in node_types.items()}


def test_each_machine_of_each_group_gets_a_pinned_template_and_its_own_zones(cloud):
    configs = node_configs(deploy(cloud, workers={"gpu": {"machine": ["g4dn.xlarge", "g5.xlarge"], "max": 1}}))
    assert list(configs) == ["head", "cpu", "gpu", "gpu--g5-xlarge"]
    assert len({each["LaunchTemplate"]["LaunchTemplateId"] for each in configs.values()}) == 4
    assert {each["LaunchTemplate"]["Version"] for each in configs.values()} == {"7"}
    assert configs["gpu"]["SubnetIds"] == [f"ray-network-public-{zone}-Subnet-id" for zone in ZONES[1:3]]
    assert len(configs["cpu"]["SubnetIds"]) == len(cloud.all("Subnet")) == len(ZONES)
    assert "deeplearning" in configs["gpu"]["ImageId"]
    assert configs["head"]["IamInstanceProfile"] != configs["cpu"]["IamInstanceProfile"]


def test_secrets_reach_the_commands_as_secrets_and_nowhere_else(cloud):
    outputs = deploy(cloud)
    assert (outputs["auth_token"], outputs["ssh_private_key"]) == ("THE-TOKEN", "THE-PRIVATE-KEY")
    assert "THE-" not in outputs["ray_cluster_yaml"]
    for command in cloud.all("Command"):
        assert rpc.is_rpc_secret(command.inputs["stdin" if command.name == "ray-last-applied" else "environment"])
        assert "THE-" not in json.dumps(command.inputs | {"environment": None})


def test_teardown_is_its_own_resource_between_the_network_and_ray_up(cloud):
    deploy(cloud)
    teardown, up = (cloud.resources["command:local:Command", f"ray-{name}"] for name in ("teardown", "up"))
    assert teardown.inputs["delete"].endswith("rayform.launch down")
    assert "delete" not in up.inputs
    assert [each._name for each in up.options.depends_on] == ["ray-teardown"]
    needs = {each._name for each in teardown.options.depends_on}
    assert needs == {"ray-gate", "ray-key", "ray-network", "ray-identity", "ray-nodes-head", "ray-nodes-cpu"}
    assert teardown.options.delete_before_replace


@pytest.mark.faults
def test_what_is_named_after_the_cluster_outlasts_its_nodes(cloud):
    deploy(cloud, workers={"cpu": {"placement_group": True}})
    named = [
        each
        for kind in ("KeyPair", "Role", "RolePolicy", "InstanceProfile", "PlacementGroup")
        for each in cloud.all(kind)
    ]
    assert [each.options.delete_before_replace for each in named] == [False] * 8


def test_launch_false_keeps_the_teardown_only(cloud):
    assert "head_address" not in deploy(cloud, launch=False)
    assert list(cloud.inputs("Command")) == ["ray-gate", "ray-teardown"]


def test_ids_of_the_callers_resources_may_be_outputs(cloud):
    def program():
        late = pulumi.Output.from_input
        network = {"vpc": late("vpc-0000000a"), "subnets": late(["subnet-0000000a", "subnet-0000000b"])}
        changes = {
            "aws": {"network": network, "identity": {"worker_policies": [late("arn:policy")]}},
            "head": {"ami": late("ami-0000000a")},
            "buckets": {"write": [late("results"), "other"]},
        }
        return RayCluster("ray", merge(AWS, changes)).outputs

    head = node_configs(cloud.run(program))["head"]
    assert head["SubnetIds"] == ["subnet-0000000a", "subnet-0000000b"]
    assert (head["ImageId"], head["BlockDeviceMappings"][0]["DeviceName"]) == ("ami-0000000a", "/dev/xvda")
    assert "arn:aws:s3:::results/*" in cloud.inputs("RolePolicy")["ray-identity-worker"]["policy"]
    assert cloud.one("RolePolicyAttachment")["policyArn"] == "arn:policy"


def credentials(cloud):
    stored = json.loads(cloud.inputs("Command")["ray-up"]["environment"]["RAYFORM_SECRETS"])["credentials"]
    return {name: value for name, value in stored.items() if value}


def test_the_launcher_gets_the_default_providers_profile_and_role(cloud):
    deploy(cloud, config={"aws:profile": "ml", "aws:assumeRoles": '[{"roleArn": "arn:role"}]'})
    assert credentials(cloud) == {"profile": "ml", "assume_roles": '[{"roleArn": "arn:role"}]'}


def test_the_launcher_gets_an_explicit_providers_settings_instead(cloud):
    def program():
        provider = pulumi_aws.Provider("other", profile="own", assume_roles=[{"role_arn": "arn:role"}])
        return RayCluster("ray", AWS, pulumi.ResourceOptions(providers=[provider])).outputs

    cloud.run(program, config={"aws:profile": "ml"})
    assert credentials(cloud)["profile"] == "own"
    assert "arn:role" in credentials(cloud)["assume_roles"]


def test_what_only_ec2_knows_fails_at_preview_all_at_once_and_before_any_resource(cloud):
    workers = {
        "big": {"machine": "p5.48xlarge", "max": 1},
        "gpu": {"machine": "g4dn.xlarge", "max": 1},
        "arm": {"machine": "m7g.large", "max": 1, "ami": "ami-0000000a", "disk_gb": 20},
    }
    with pytest.raises(pulumi.RunError) as caught:
        deploy(cloud, aws={"zones": ZONES[0]}, head={"machine": "m6i.xlarg"}, workers=workers)
    assert [line.split(": ", 1)[1] for line in str(caught.value).splitlines()[1:]] == [
        "head.machine: 'm6i.xlarg' is not a known EC2 type; did you mean m6i.xlarge?",
        "workers.arm.ami: ami-0000000a is for x86_64, but m7g.large is arm64; change one",
        "workers.arm.disk_gb: 20 is smaller than ami-0000000a; use 50 or more",
        "workers.big.machine: p5.48xlarge is not offered in us-west-2; change one",
        "workers.gpu.machine: g4dn.xlarge is not offered in us-west-2a, only in us-west-2b, us-west-2c; change one",
    ]
    assert not cloud.all("Vpc")


def test_a_type_that_the_catalog_lacks_is_looked_up(cloud):
    cloud.answers["getInstanceType"] = lambda _: {
        "defaultVcpus": 6,
        "memorySize": 1000,
        "supportedArchitectures": ["arm64"],
        "gpuses": [{"count": 2, "manufacturer": "NVIDIA", "name": "Z9"}],
    }
    config = yaml.safe_load(deploy(cloud, workers={"cpu": {"machine": "z9.large"}})["ray_cluster_yaml"])
    node_type = config["available_node_types"]["cpu"]
    assert node_type["resources"] == {"CPU": 6, "memory": 700 * 2**20, "GPU": 2, "accelerator_type:Z9": 1}
    assert "deeplearning/ami/arm64" in node_type["node_config"]["ImageId"]


def test_missing_credentials_are_a_message_and_not_a_traceback(cloud):
    def refuse(_):
        raise Exception("No valid credential sources found")

    cloud.answers["getInstanceTypeOfferings"] = refuse
    with pytest.raises(pulumi.RunError, match=r"AWS could not be asked: .*No valid credential sources"):
        deploy(cloud)


def statements(cloud, role):
    return {
        each["Sid"]: each
        for each in json.loads(cloud.inputs("RolePolicy")[f"ray-identity-{role}"]["policy"])["Statement"]
    }


def test_nodes_keep_their_ssm_rights_with_plain_ssh(cloud):
    deploy(cloud, aws={"ssh_from": "10.0.0.0/8"})
    assert "SessionManager" in statements(cloud, "head")


def test_what_node_config_asks_for_is_allowed_to_the_head(cloud):
    disk = {"DeviceName": "/dev/sdf", "Ebs": {"SnapshotId": "snap-1"}}
    raw = {"BlockDeviceMappings": [disk], "MetadataOptions": {"HttpTokens": "optional"}}
    deploy(cloud, workers={"cpu": {"node_config": raw}})
    head = statements(cloud, "head")
    assert "arn:aws:ec2:us-west-2::snapshot/snap-1" in head["LaunchWithOwnParts"]["Resource"]
    assert "ec2:MetadataHttpTokens" not in head["LaunchWorkers"]["Condition"]["StringEquals"]


@pytest.mark.parametrize(("storage", "made"), [(None, 0), (True, 1), ("s3://mine/runs/", 0)])
def test_storage_gives_nodes_the_url_and_the_rights_and_makes_a_bucket_only_when_asked(cloud, storage, made):
    outputs = deploy(cloud, storage=storage)
    assert len(cloud.all("Storage")) == made
    if not storage:
        assert "storage_url" not in outputs
        assert "RAYFORM_STORAGE" not in outputs["ray_cluster_yaml"]
        return
    url = outputs["storage_url"]
    assert url == ("s3://" + json.loads(cloud.one("Storage")["request"])["name"] if made else "s3://mine/runs")
    assert outputs["ray_cluster_yaml"].count(f"RAYFORM_STORAGE: {url}") == 1
    for role in ("head", "worker"):
        assert f"arn:aws:s3:::{url.removeprefix('s3://')}/*" in statements(cloud, role)["WriteObjects"]["Resource"]


def test_a_gpu_that_the_default_image_cannot_drive_needs_an_image_of_the_users(cloud):
    with pytest.raises(pulumi.RunError, match=r"cannot drive the V100 of p3dn\.24xlarge"):
        deploy(cloud, workers={"cpu": {"machine": "p3dn.24xlarge"}})
    deploy(cloud, workers={"cpu": {"machine": "p3dn.24xlarge", "ami": "ami-0000000a"}})

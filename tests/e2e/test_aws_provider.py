"""Our EC2 node provider against the rig's EC2, with no cluster."""

import threading

import pytest
from ray.autoscaler._private.aws import node_provider, utils
from ray.autoscaler.node_launch_exception import NodeLaunchException

from rayform.node.ray_adapter.providers.aws import AwsNodeProvider
from tests.rig.aws_cloud import error, tags
from tests.rig.aws_faults import first_launches, new_profile, scarce, untaggable_at_first

pytestmark = [pytest.mark.aws, pytest.mark.extended]


@pytest.fixture
def subnets(aws):
    return [each["SubnetId"] for each in aws.client("ec2").describe_subnets()["Subnets"] if each["DefaultForAz"]][:2]


@pytest.fixture
def provider(aws, monkeypatch):
    for name, value in aws.environment.items():
        monkeypatch.setenv(name, value)
    utils.resource_cache.cache_clear()
    provider = AwsNodeProvider({"region": "us-west-2", "cache_stopped_nodes": False}, "provider-test")
    yield provider
    provider.terminate_nodes(provider.non_terminated_nodes({}))


def launch(provider, subnets, count):
    return provider.create_node({"ImageId": "ami-12c6146b", "SubnetIds": subnets}, {"ray-node-type": "worker"}, count)


def test_a_tag_that_comes_too_early_is_tried_again(aws, provider, subnets):
    launch(provider, subnets, 1)
    (node,) = provider.non_terminated_nodes({})
    with aws.failing(untaggable_at_first()):
        provider.set_node_tags(node, {"ray-node-status": "waiting-for-ssh"})
    (instance,) = aws.instances("provider-test")
    assert tags(instance)["ray-node-status"] == provider.node_tags(node)["ray-node-status"] == "waiting-for-ssh"


def test_a_tag_that_fails_for_good_blocks_no_later_one(aws, provider, subnets):
    launch(provider, subnets, 1)
    (node,) = provider.non_terminated_nodes({})
    refusal = error("TagLimitExceeded", "no")
    with (
        aws.failing(lambda call: refusal if call.action == "CreateTags" else None),
        pytest.raises(Exception, match="Limit"),
    ):
        provider.set_node_tags(node, {"ray-node-status": "setting-up"})
    later = threading.Thread(target=provider.set_node_tags, args=[node, {"ray-node-status": "up-to-date"}], daemon=True)
    later.start()
    later.join(30)
    assert tags(aws.instances("provider-test")[0])["ray-node-status"] == "up-to-date"


def test_what_one_zone_cannot_grant_comes_from_the_next(aws, provider, subnets):
    with aws.failing(scarce({subnets[0]: 2})):
        assert len(launch(provider, subnets, 5)) == 5
    assert [each.subnet_id for each in aws.instances("provider-test")].count(subnets[1]) == 3


def test_a_shortfall_in_every_zone_is_a_refusal_at_once(aws, provider, subnets):
    with (
        aws.failing(scarce(dict.fromkeys(subnets, 1))),
        pytest.raises(NodeLaunchException, match="InsufficientInstanceCap"),
    ):
        launch(provider, subnets, 5)
    assert len(aws.instances("provider-test")) == 2


@pytest.mark.parametrize(
    "fault",
    [new_profile, lambda: first_launches(*[error("RequestLimitExceeded", "Request limit exceeded.", 503)] * 2)],
    ids=["new-profile", "throttling"],
)
def test_an_error_that_passes_is_waited_out_as_one_request(aws, provider, subnets, fault):
    first_call = len(aws.calls)
    with aws.failing(fault()):
        assert len(launch(provider, subnets, 1)) == 1
    tries = [call.parameters for call in aws.calls[first_call:] if call.action == "RunInstances"]
    assert tries == [tries[0]] * 3


def test_resources_are_filled_in_from_a_question_about_the_clusters_own_machines(aws, provider, monkeypatch):
    monkeypatch.setattr(node_provider, "list_ec2_instances", node_provider.list_ec2_instances)  # Put back afterwards.
    machines = {"head": "m6i.large", "gpu": "g4dn.xlarge"}
    config = {
        "provider": {"region": "us-west-2"},
        "head_node_type": "head",
        "available_node_types": {name: {"node_config": {"InstanceType": each}} for name, each in machines.items()},
    }
    first_call = len(aws.calls)
    filled = provider.fillout_available_node_types_resources(config)["available_node_types"]
    assert (filled["head"]["resources"]["CPU"], filled["gpu"]["resources"]["GPU"]) == (2, 1)
    (call,) = [each for each in aws.calls[first_call:] if each.action == "DescribeInstanceTypes"]
    assert set(machines.values()) < set(call.parameters.values())

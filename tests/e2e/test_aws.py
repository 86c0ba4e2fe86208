"""The tokenize cluster, cut to two workers. The tests share it."""

import base64
import json
import socket
import time
from types import SimpleNamespace

import pytest

from tests.e2e.test_aws_resources import assert_the_deployer_may
from tests.rig.aws_cloud import tags
from tests.rig.aws_faults import new_profile, untaggable_at_first
from tests.rig.hosts import LAUNCHER
from tests.rig.iam import ACCOUNT, Check, checks_for, denied
from tests.rig.project import eventually

pytestmark = pytest.mark.aws


def workers(count, **more):
    return {
        "workers": {"shuffle": {"min": count, "max": count}, **more},
        "software": {"pip": None},
        "launch_timeout": "5m",
    }


@pytest.fixture(scope="module")
def deployed(aws, aws_project):
    before, first_call = aws.inventory(), len(aws.calls)
    laptop = aws_project("prod", overrides=workers(2))
    with aws.failing(new_profile()), aws.failing(untaggable_at_first()):
        up = laptop.start_up()
        said = [(time.monotonic(), line) for line in up.stdout]
    assert up.wait() == 0, "".join(line for _, line in said)
    laptop.note_what_is_up()
    outputs = laptop.outputs()
    yield SimpleNamespace(
        laptop=laptop, outputs=outputs, name=outputs["cluster_name"], first_calls=aws.calls[first_call:], said=said
    )
    laptop.destroy()
    assert aws.inventory() == before
    assert aws.deleted_in_use == [], "the nodes must go before the network"
    assert list((laptop.home / ".rayform").iterdir()) == []
    assert_the_deployer_may(aws, first_call)


@pytest.fixture
def stack(deployed):
    deployed.laptop.ensure_up(overrides=workers(2))
    return deployed


def heads_policy(aws, stack):
    role = stack.outputs["head_role_arn"].split("/")[-1]
    return aws.client("iam").get_role_policy(RoleName=role, PolicyName="rayform")["PolicyDocument"]


def test_a_job_runs_on_both_workers(aws, stack):
    hosts = stack.laptop.python_on_head("result = on_each_worker(lambda: socket.gethostname())")
    instances = {each.id: tags(each)["ray-node-type"] for each in aws.instances(stack.name)}
    assert [instances.pop(host) for host in hosts] == ["worker", "worker"]
    assert list(instances.values()) == ["head"]


@pytest.mark.daily
def test_up_shows_each_phase_as_it_happens_and_ends_with_the_next_command(deployed):
    phases = ["Machines granted: the head and 2 worker", "The head answers", "packages are installed", "2 of 2 workers"]
    times = [next(when for when, line in deployed.said if phase in line) for phase in phases]
    assert times == sorted(times)
    assert times[-1] - times[0] > 1, "they came all at once"
    outputs = "".join(line for _, line in deployed.said).partition("\nOutputs:\n")[2].partition("\n\nResources:")[0]
    assert len(outputs.splitlines()) < 30
    assert outputs.endswith('"rayform submit -s prod -- ray status"')


def test_the_workers_booted_beside_the_head_and_none_was_launched_twice(stack):
    launches = [call for call in stack.first_calls if call.action == "RunInstances"]
    (call,) = [call for call in launches if "worker" in call.parameters.values()]
    assert (call.source, call.parameters["MaxCount"], launches[-1]) == (LAUNCHER, "2", call)
    assert base64.b64decode(call.parameters["UserData"]).startswith(b"#!/bin/sh")


def test_workers_copy_packages_from_another_node_and_it_serves_nobody_without_the_token(aws, stack):
    (head,) = [each for each in aws.instances(stack.name) if tags(each)["ray-node-type"] == "head"]
    assert "Copied" in aws.hosts.run(head.id, "cat /tmp/ray/session_latest/logs/monitor.out")
    ask = """exec 3<>/dev/tcp/127.0.0.1/6377 && echo '{"password": "", "group": "head"}' >&3 && wc -c <&3"""
    assert aws.hosts.run(head.id, ask) == "0\n"


def test_no_port_is_open_to_the_launcher_and_the_dashboard_wants_the_token(aws, stack):
    address = stack.outputs["head_address"].split(":")[0]
    for port in (22, 6379):
        with pytest.raises(TimeoutError):
            socket.create_connection((address, port), timeout=1)
    (head,) = [each.id for each in aws.instances(stack.name) if each.private_ip == address]
    ask = "curl -so /dev/null -w '%{http_code}' http://"
    token = f"-H 'Authorization: Bearer {stack.outputs['auth_token']}'"
    assert aws.hosts.run(head, f"{ask}127.0.0.1:8265/api/jobs/") == "401"
    assert aws.hosts.run(head, f"{ask}127.0.0.1:8265/api/jobs/ {token}") == "200"
    assert aws.hosts.run(head, f"{ask}{address}:8265/api/jobs/ {token}") == "000"


@pytest.mark.extended
def test_another_machine_sees_no_change_though_a_newer_image_is_out(aws, stack, tmp_path):
    aws.publish_images("us-west-2")
    stack.laptop.on_another_machine(tmp_path).pulumi("up", "--yes", "--expect-no-changes")


@pytest.mark.extended
def test_another_machine_changes_the_count_adds_a_group_and_running_work_survives(aws, stack, tmp_path):
    first_call, runner = len(aws.calls), stack.laptop.on_another_machine(tmp_path)
    work = runner.start_work("shuffle")
    stack.laptop.forget_what_is_up()
    runner.configure(overrides=workers(1, small={"machine": "m6i.large", "min": 1, "max": 1}))
    runner.up()
    eventually(lambda: len(aws.instances(stack.name)) == 3)
    assert runner.work() == work
    runner.python_on_head("result = ray.kill(ray.get_actor('trainer'))")

    address = stack.outputs["head_address"].split(":")[0]
    recorded = [call for call in aws.calls[first_call:] if call.source == address and call.parameters]
    calls = {json.dumps(call.parameters): call for call in recorded}.values()
    assert {call.action for call in calls} == {"DescribeInstances", "RunInstances", "CreateTags", "TerminateInstances"}
    assert denied(heads_policy(aws, stack), [check for call in calls for check in checks_for(call, aws)]) == []


def test_the_heads_policy_reaches_no_further_than_its_own_workers(aws, deployed):
    stack, policy, role = deployed, heads_policy(aws, deployed), deployed.outputs["head_role_arn"]

    def node(action, source, cluster, kind, **more):
        context = {f"aws:{source}/ray-cluster-name": cluster, f"aws:{source}/ray-node-type": kind}
        return Check(f"ec2:{action}", f"arn:aws:ec2:us-west-2:{ACCOUNT}:instance/i-1", context | more)

    launch = {"ec2:InstanceType": "i4i.8xlarge", "ec2:MetadataHttpTokens": "required"}
    assert denied(policy, [node("RunInstances", "RequestTag", stack.name, "worker", **launch)]) == []
    forbidden = [
        node("TerminateInstances", "ResourceTag", "another-cluster", "worker"),
        node("TerminateInstances", "ResourceTag", stack.name, "head"),
        node("RunInstances", "RequestTag", "another-cluster", "worker", **launch),
        node("RunInstances", "RequestTag", stack.name, "head", **launch),
        node("RunInstances", "RequestTag", stack.name, "worker", **launch | {"ec2:InstanceType": "p5.48xlarge"}),
        node("RunInstances", "RequestTag", stack.name, "worker", **launch | {"ec2:MetadataHttpTokens": "optional"}),
        node("CreateTags", "ResourceTag", "another-cluster", "worker", **{"aws:TagKeys": ["ray-node-status"]}),
        node("CreateTags", "ResourceTag", stack.name, "worker", **{"aws:TagKeys": ["ray-cluster-name"]}),
        Check("iam:PassRole", role, {"iam:PassedToService": "ec2.amazonaws.com"}),
        Check("s3:PutObject", "arn:aws:s3:::commoncrawl/key"),
    ]
    assert denied(policy, forbidden) == forbidden

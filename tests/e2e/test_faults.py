"""Things going wrong on AWS. The tests share one stack, beside two neighbours that must come to no harm."""

import itertools
import signal
import threading

import psutil
import pytest

from rayform.core.names import cluster_name
from rayform.node.agent.shutdown_clock import DEBUGGING_TIME
from rayform.spec.load import merge
from tests.rig.aws_cloud import error, tags
from tests.rig.aws_faults import sessions_refused
from tests.rig.hosts import LAUNCHER, wind_the_agents_clock
from tests.rig.project import eventually

pytestmark = [pytest.mark.faults, pytest.mark.extended]

SPEC = {
    "name": "faults",
    "aws": {"region": "us-west-2", "zones": ["us-west-2a", "us-west-2b"]},
    "head": {"machine": "m6i.large"},
    "workers": {"main": {"machine": "c5.large", "spot": True, "min": 1, "max": 3}},
    "launch_timeout": "5m",
}
NAME = cluster_name("faults", "dev", "rayform", "ray")


@pytest.fixture(scope="module")
def neighbours(aws):
    """The same spec in another stack, and in another project's stack of the same name."""
    names = [cluster_name("faults", "prod", "rayform", "ray"), cluster_name("faults", "dev", "other", "ray")]
    ids = [each for name in names for each in aws.add_props(name)]
    yield ids
    aws.client("ec2").terminate_instances(InstanceIds=ids)


@pytest.fixture(autouse=True)
def neighbours_are_untouched(aws, neighbours):
    first_call = len(aws.calls)
    yield
    assert set(neighbours) <= {each.id for each in aws.instances(states=["running"])}
    assert not [call for call in aws.calls[first_call:] if set(neighbours) & set(call.parameters.values())]


@pytest.fixture(scope="module")
def stack(aws, aws_project, neighbours):
    before = aws.inventory()
    project = aws_project("dev", SPEC)
    project.before = before
    yield project
    if aws.inventory() != before:
        project.destroy()


@pytest.fixture
def project(stack):
    """With a head and one worker."""
    return stack.ensure_up(SPEC)


@pytest.fixture
def fresh(aws, stack):
    """With no node."""
    if aws.instances(NAME):
        stack.destroy_nodes()
    return stack


def change(project, **changes):
    project.configure(merge(SPEC, changes))
    return project


def nodes(aws, kind):
    return [each for each in aws.instances(NAME, ["running"]) if tags(each)["ray-node-type"] == kind]


def refusing_workers(code, message, only=lambda call: True):
    def fault(call):
        for_workers = call.action == "RunInstances" and "worker" in call.parameters.values()
        return error(code, message) if for_workers and only(call) else None

    return fault


def test_head_set_up_fails_so_its_worker_goes_and_the_head_ends_itself_later(aws, fresh):
    gone = {each.id for each in aws.instances(NAME, ["terminated"])}
    output = change(fresh, head={"setup": "echo no licence; exit 3"}).up(fails=True)
    reason = "the setup command `echo no licence; exit 3` exited with 3: no licence"
    assert f"group head: {reason}" in output
    assert "Still running and billing: 1 x head. " in output
    assert [tags(each)["ray-node-type"] for each in aws.instances(NAME, ["terminated"]) if each.id not in gone] == [
        "worker"
    ]
    assert f"Log: {fresh.home}/.rayform/{NAME}/launch.log" in output
    assert fresh.status()["problems"] == [f"the head's set-up failed: {reason}"]
    assert "no licence" in fresh.rayform("ssh", "cat ~/.rayform/setup-*.log")

    wind_the_agents_clock(aws.hosts, nodes(aws, "head")[0].id, DEBUGGING_TIME)
    eventually(lambda: not aws.instances(NAME), 60)


def test_a_denied_ssm_session_is_not_taken_for_a_slow_boot(aws, fresh):
    with aws.failing(sessions_refused("AccessDeniedException")):
        output = change(fresh).up(fails=True)
    assert "`ray up` failed" in output
    assert "Allow ssm:StartSession" in output
    # Nobody has set this head up, and yet its boot script will end it.
    assert "orphan-watch.sh aws" in aws.hosts.run(nodes(aws, "head")[0].id, "ps -e -o args")


def test_up_is_killed_in_mid_launch_and_destroy_leaves_no_node(aws, fresh):
    up = change(fresh).start_up()
    eventually(lambda: nodes(aws, "worker"))
    engine = psutil.Process(up.pid)
    plugins = engine.children()
    arguments = {each: each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"])}
    launcher = [
        each
        for each, words in arguments.items()
        if {"rayform.launch", "rayform.launch.ray_adapter.up_hooks"} & set(words)
    ]
    for process in [engine, *plugins]:
        process.kill()
    up.communicate()
    assert len(launcher) == 3
    assert psutil.wait_procs(launcher, timeout=30)[1] == []
    fresh.pulumi("cancel", "--yes")
    fresh.destroy_nodes()
    assert aws.instances(NAME) == []


def test_up_is_interrupted_then_a_worker_fails_and_then_it_resumes_through_errors_and_a_full_zone(aws, fresh):
    up = change(fresh, workers={"main": {"setup": "exit 4"}}).start_up()
    eventually(lambda: nodes(aws, "head"))
    up.send_signal(signal.SIGINT)
    up.communicate(timeout=300)
    assert up.returncode != 0

    output = fresh.up(fails=True)
    assert "group main: the setup command `exit 4` exited with 4" in output
    (head,), turns = nodes(aws, "head"), itertools.count()

    def in_first_zone(call):
        (subnet,) = aws.client("ec2").describe_subnets(SubnetIds=[call.parameters["SubnetId"]])["Subnets"]
        return subnet["AvailabilityZone"] == "us-west-2a"

    def flaky(call):
        if call.action in ("DescribeInstances", "CreateTags", "TerminateInstances"):
            return {0: error("RequestLimitExceeded", "slow down", 503), 2: error("InternalError", "", 500)}.get(
                next(turns) % 6
            )
        return None

    full = refusing_workers("InsufficientInstanceCapacity", "none", in_first_zone)
    with aws.failing(flaky), aws.failing(full):
        change(fresh).up()
    (worker,) = nodes(aws, "worker")
    assert worker.ec2_backend.get_subnet(worker.subnet_id).availability_zone == "us-west-2b"
    assert head.state == "running"


@pytest.mark.parametrize(
    ("code", "timeout", "cause", "fix"),
    [
        ("InsufficientInstanceCapacity", "45s", "launch_timeout passed", "List more machines or zones"),
        ("VcpuLimitExceeded", "9m", "the cloud keeps refusing", "Raise it in Service Quotas"),
    ],
)
def test_a_refusal_is_reported_with_its_fix(aws, project, code, timeout, cause, fix):
    with aws.failing(refusing_workers(code, "no")):
        output = change(project, workers={"main": {"min": 2}}, launch_timeout=timeout).up(fails=True)
        assert all(text in output for text in (cause, code, fix, "billing: 1 x head, 1 x main")), output
        change(project).up()  # while no second worker can start


def test_tags_rights_and_ssh_sources_change_under_a_running_job_and_a_rename_is_stopped(aws, project):
    work, before = project.start_work("main"), {each.id for each in aws.instances(NAME)}
    settings = {"tags": {"team": "ml"}, "ssh_from": [f"{LAUNCHER}/32"]}
    assert "applied live" in change(project, aws=settings, buckets={"read": "corpus"}).up()
    assert {each.id: tags(each)["team"] for each in aws.instances(NAME)} == dict.fromkeys(before, "ml")

    inventory = aws.inventory()
    change(project, name="renamed", aws=settings)
    assert "replace" in project.preview()
    assert "actor trainer" in project.refused_up()
    assert (aws.inventory(), project.work()) == (inventory, work)

    change(project).up()
    assert [tags(each).get("team") for each in aws.instances(NAME)] == [None, None]
    project.python_on_head("result = ray.kill(ray.get_actor('trainer'))")


def test_with_interrupt_a_live_change_survives_failed_ssh_calls(aws, project):
    before = {each.id for each in aws.instances(NAME)}
    with aws.failing(sessions_refused("ThrottlingException", times=2)):
        change(project, when_busy="interrupt").up()
    with aws.failing(sessions_refused("AccessDeniedException")):
        output = change(project, when_busy="interrupt", idle_timeout="9m").up(fails=True)
    assert "Allow ssm:StartSession" in output
    assert {each.id for each in aws.instances(NAME)} == before


def test_the_head_is_terminated_and_up_brings_the_cluster_back(aws, project):
    old = {each.id for each in aws.instances(NAME)}
    aws.client("ec2").terminate_instances(InstanceIds=[nodes(aws, "head")[0].id])
    assert "has no running head" in change(project).up()
    assert len(aws.instances(NAME)) == 2
    assert not old & {each.id for each in aws.instances(NAME)}


def test_the_key_and_the_token_are_in_no_state_log_argument_or_rendered_file(aws, project):
    outputs = project.outputs()
    secrets = [outputs["auth_token"], outputs["ssh_private_key"].splitlines()[3]]
    written = [path for folder in (project.backend, project.home, project.folder) for path in folder.rglob("*")]
    holders = {
        path.name for path in written if path.is_file() and any(each.encode() in path.read_bytes() for each in secrets)
    }
    assert holders == {"auth_token", "ssh_key"}
    seen = repr(
        [aws.calls, [each.info for each in psutil.process_iter(["cmdline"])], project.pulumi("stack", "export")]
    )
    assert not any(each in seen for each in secrets)
    patterns = " ".join(f"-e '{each}'" for each in secrets)
    found = aws.hosts.run(
        nodes(aws, "head")[0].id, f"cd /home/ubuntu; grep -rlF {patterns} /tmp/ray . --exclude-dir=venv"
    )
    assert set(found.split()) == {"./.ray/auth_token", "./ray_bootstrap_key.pem"}


def test_credentials_for_another_account_are_refused(aws, project):
    keys = aws.client("sts").assume_role(RoleArn="arn:aws:iam::222222222222:role/a", RoleSessionName="other")
    other = {"AWS_ACCESS_KEY_ID": keys["Credentials"]["AccessKeyId"]}
    assert "but the credentials here are for 222222222222" in project.destroy(fails=True, **other)
    assert len(aws.instances(NAME)) == 2


def test_destroy_from_a_new_machine_with_everything_against_it(aws, project, tmp_path, monkeypatch):
    """The head cannot be reached, a launch is in flight, a template is gone, and stopped nodes fill several pages."""
    ec2, (head,), (worker,) = aws.client("ec2"), nodes(aws, "head"), nodes(aws, "worker")
    (aws.hosts.folder / head.id / "pid").unlink()
    ec2.delete_launch_template(LaunchTemplateId=project.outputs()["launch_template_ids"]["main"])
    ec2.stop_instances(InstanceIds=[each for _ in range(12) for each in aws.add_props(NAME)])
    monkeypatch.setattr(aws, "page_size", 5)

    def late_launch(call):
        if call.action == "TerminateInstances" and head.id in call.parameters.values():
            threading.Timer(3, aws.add_props, [NAME], {"SubnetId": worker.subnet_id}).start()

    with aws.failing(late_launch):
        project.on_another_machine(tmp_path).destroy()
    assert aws.inventory() == project.before
    assert aws.deleted_in_use == []

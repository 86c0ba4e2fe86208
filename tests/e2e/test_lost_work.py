"""Updates on AWS that could lose work or state. The tests share one stack."""

import json
import re

import pytest

from rayform.spec.load import merge
from tests.rig.aws_cloud import tags
from tests.rig.aws_faults import denied

pytestmark = [pytest.mark.faults, pytest.mark.extended]

SPEC = {
    "name": "work",
    "aws": {"region": "us-west-2", "zones": ["us-west-2a"], "network": {"cidr": "10.61.0.0/16"}},
    "head": {"machine": "m6i.large", "run_tasks": True},
    "workers": {"extra": {"machine": "c5.large", "max": 1}},
    "launch_timeout": "5m",
}
REFUSED = "this update would kill running work"


@pytest.fixture(scope="module")
def stack(aws, aws_project):
    project = aws_project("dev", SPEC)
    project.before = aws.inventory()
    yield project
    if aws.inventory() != project.before:
        project.destroy()


@pytest.fixture
def project(stack):
    return stack.ensure_up(SPEC)


@pytest.fixture
def head(aws, project):
    (head,) = aws.instances(project.outputs()["cluster_name"])
    return head


def change(project, **changes):
    project.configure(merge(SPEC, changes))
    return project


def test_work_is_asked_about_again_after_a_failed_replacement_and_at_the_moment_of_harm(aws, project, head):
    def start_a_job_meanwhile(call):
        if call.action == "CreateSubnet":
            aws.hosts.run(head.id, f"runuser -u ubuntu -- bash -c '. ~/.rayform/env.sh; {submit}'")

    submit = "ray job submit --no-wait --submission-id=long -- sleep 3600"
    change(project, aws={"zones": ["us-west-2b"]})
    with aws.failing(denied("CreateSubnet")):
        assert "UnauthorizedOperation" in project.up(fails=True)
    with aws.failing(start_a_job_meanwhile):
        output = project.up(fails=True)
    assert re.search(rf"(?s)ray-teardown\):.*{REFUSED}:\s+job long", output), output
    assert re.search(rf"(?s)ray-gate\):.*{REFUSED}", project.up(fails=True))

    # The gate sees no change here, and nor does it when the key or the network is replaced.
    (teardown,) = re.findall(r"urn:\S+::ray-teardown", project.pulumi("stack", "--show-urns"))
    assert REFUSED in change(project).up("--replace", teardown, fails=True)
    assert (head.state, project.job("long")) == ("running", "RUNNING")
    project.rayform("ssh", "ray job stop long")


def test_what_cannot_start_is_found_before_any_node_is_removed(aws, project, head, monkeypatch):
    monkeypatch.setitem(aws.quotas, "L-1216C47A", 32)
    change(project, head={"machine": "m6i.12xlarge"}, workers={"extra": {"pip": "no-such-package"}})
    output = project.refused_up()
    assert "need 48 of the quota L-1216C47A, whose limit is 32" in output
    assert re.search("group extra: resolving the Python packages failed: .*no-such-package", output)

    # Even where the spec allows work to be killed.
    output = change(project, name="moved", software={"apt": "no-such-deb"}, when_busy="interrupt").refused_up()
    assert re.search("group head: finding the apt packages failed: .*no-such-deb", output)

    output = change(project, workers={"new": {"machine": "c5.large", "max": 1, "pip": "nor-this"}}).refused_up()
    assert "group new: resolving the Python packages failed" in output
    assert head.state == "running"


def test_a_full_disk_is_reported_and_damages_nothing(aws, project, head):
    def on_head(command):
        return aws.hosts.run(head.id, f"cd /home/ubuntu; {command}")

    config = json.loads(on_head("cat ray_bootstrap_config.yaml"))
    on_head("mount -o remount,size=$(($(df --output=used -k . | tail -1) + 8))k /home; cat /dev/zero >big")
    try:
        assert "the head's disk is full" in project.status()["problems"][0]
        assert "the head's disk is full" in project.up(fails=True)
        # As when the disk fills up just after the launcher has looked.
        for step in ("hold", "hold", "undo"):
            project.start(
                project.folder / ".venv/bin/rayform", "ssh", f"python ~/.rayform-node/autoscaler.py {step}"
            ).wait()
        assert json.loads(on_head("cat ray_bootstrap_config.yaml")) == config
    finally:
        on_head("rm big; mount -o remount,size=8g /home")

    on_head(": >ray_bootstrap_config.yaml")  # As the last release left it.
    assert "is repaired" in project.up()
    assert (project.status()["healthy"], head.state) == (True, "running")


def test_a_rename_that_fails_once_is_resumed_and_then_destroyed(aws, project, head):
    def removes_a_part(call):
        if call.action in ("DeleteKeyPair", "DeleteInstanceProfile", "DeleteRole"):
            removed_under_the_head.append(head.state == "running")

    removed_under_the_head = []
    project.submit("doomed", "sleep 3600")
    change(project, name="renamed", when_busy="interrupt")
    with aws.failing(removes_a_part):
        with aws.failing(denied("ImportKeyPair")):
            project.up(fails=True)
        assert head.state == "running"
        project.up()
    assert set(removed_under_the_head) == {False}
    assert [tags(each)["ray-cluster-name"][:7] for each in aws.instances() if each.id in aws.hosts] == ["renamed"]
    project.preview("--expect-no-changes")

    project.submit("doomed", "sleep 3600")
    change(project, name="again")
    with aws.failing(denied("ImportKeyPair")):
        assert REFUSED in project.up(fails=True)
    project.destroy()
    assert aws.inventory() == project.before

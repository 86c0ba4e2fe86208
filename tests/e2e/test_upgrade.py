"""A cluster that an earlier release made, under the working tree."""

import re
import sys

import pytest

from tests.rig.aws_faults import slow
from tests.rig.project import eventually
from tests.rig.releases import FORMAT_1, venv_at

pytestmark = [pytest.mark.aws, pytest.mark.extended]

SPEC = {
    "name": "upgrade",
    "aws": {"region": "us-west-2", "zones": ["us-west-2a"], "network": {"private": True, "cidr": "10.53.0.0/16"}},
    "head": {"machine": "m6i.large"},
    "workers": {"main": {"machine": "c5.large", "min": 1, "max": 1}, "late": {"machine": "c5.large", "max": 1}},
    "software": {"env": {"TEAM": "ml"}},
    "files": {"~/src": "examples/finetune/src"},
    "shutdown": {"idle": "1h"},
    "launch_timeout": "6m",
}
JOB = "import ray; ray.get(ray.remote(lambda: __import__('time').sleep(3600)).options(max_retries=0).remote())"


def use(project, venv):
    (project.folder / ".venv").unlink()
    (project.folder / ".venv").symlink_to(venv)


def test_an_upgrade_replaces_nothing_keeps_the_job_and_destroys_cleanly(aws, aws_project, tmp_path):
    before, project = aws.inventory(), aws_project("dev", SPEC)

    status = project.status

    def is_working():
        seen = status()
        busy = [node for node in seen["nodes"] if node["free"].get("CPU", 0) < node["resources"].get("CPU", 0)]
        return busy and "long" in [each["name"] for each in seen["work"]]

    use(project, venv_at(FORMAT_1, tmp_path))
    try:
        # That release does not wait for the internet gateway.
        with aws.failing(slow("CreateNatGateway", 5)):
            project.up()
        (head,) = [
            each.id for each in aws.instances() if each.private_ip in project.outputs()["head_address"].split(":")
        ]
        assert aws.hosts.run(head, "ls /home/ubuntu/.rayform-node").count("rayform_node") == 0, "not the old release"
        made = aws.inventory()

        use(project, sys.prefix)
        project.rayform(
            "ssh", "--", "ray", "job", "submit", "--no-wait", "--submission-id=long", "--", "python", "-c", JOB
        )
        eventually(is_working)
        assert not re.search(r"to (replace|delete)", preview := project.preview()), preview

        project.up()
        assert aws.inventory() == made
        assert is_working()
        assert head in status()["agents"]
        project.preview("--expect-no-changes")
        assert project.python_on_head("result = ray.get(on_group('late', lambda: os.environ['TEAM']))") == "ml"

        aws.hosts.reboot(head)
        eventually(lambda: (seen := status())["healthy"] and not seen["work"], 180)
        assert project.job("long") == "FAILED"
    finally:
        project.destroy()
    assert aws.inventory() == before

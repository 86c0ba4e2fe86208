"""The workflows' steps and the daily commands, on fresh runners that share only the state."""

import json
import os
import re
import signal
import sys
import urllib.request

import pytest
import yaml

from tests.rig.paths import REPOSITORY
from tests.rig.project import eventually

pytestmark = [pytest.mark.aws, pytest.mark.extended]

STEPS = yaml.safe_load((REPOSITORY / ".github/workflows/stack.yml").read_text())["jobs"]["run"]["steps"]
OVERRIDES = {"head": {"machine": "m6i.large"}, "monitoring": True, "launch_timeout": "5m"}


def play(runner, action, fails=False):
    """Installing, signing in and commenting need GitHub, and are left out."""
    (script,) = [step["run"] for step in STEPS if step.get("if") == f"inputs.action == '{action}'"]
    path = f"{runner.environment['PATH']}:{sys.prefix}/bin"
    variables = {"STACK": runner.stack, "RUNNER_TEMP": str(runner.home), "PATH": path}
    return runner.run("bash", "-eo", "pipefail", "-c", script, fails=fails, **variables)


@pytest.fixture(scope="module")
def deployed(aws, aws_project, tmp_path_factory):
    before = aws.inventory()
    first = aws_project("dev", overrides=OVERRIDES)
    assert "to create" in play(first, "preview")
    assert aws.inventory() == before
    play(first, "deploy")
    second = first.on_another_machine(tmp_path_factory.mktemp("runner"))
    second.before = before
    yield second
    if aws.inventory() != before:
        second.destroy()


@pytest.fixture
def runner(aws, deployed):
    if aws.inventory() == deployed.before:
        play(deployed, "deploy")
    return deployed


def test_the_health_check_passes(runner):
    assert re.search(r"cpu +0 +0 +2.*\nhealthy\n$", play(runner, "health"), re.DOTALL)


def test_ssh_logs_and_doctor(runner):
    assert runner.rayform("ssh", "echo $RAYFORM_GROUP") == "head\n"
    assert len(runner.rayform("logs", "-n", "2").splitlines()) == 2
    assert re.search(r"ok +credentials: arn:.*\n.*On-Demand Standard .*needs 6 vCPUs", runner.rayform("doctor"))


def test_the_dashboard_command_reaches_prometheus_which_scrapes_the_head(runner):
    tunnel = runner.start(".venv/bin/rayform", "dashboard")
    url = next(line.split()[1] for line in tunnel.stdout if line.startswith("Prometheus:"))

    def health():
        targets = json.load(urllib.request.urlopen(f"{url}/api/v1/targets"))["data"]["activeTargets"]
        return {target["health"] for target in targets}

    eventually(lambda: health() == {"up"}, 60)
    os.killpg(tunnel.pid, signal.SIGINT)
    assert tunnel.wait(30) == 0


def test_a_lost_head_is_unhealthy_and_destroy_leaves_nothing(aws, runner):
    ids = [each.id for each in aws.instances(runner.outputs()["cluster_name"])]
    aws.client("ec2").terminate_instances(InstanceIds=ids)
    assert "has no running head" in json.loads(runner.rayform("status", "--json", fails=True))["problems"][0]
    play(runner, "destroy")
    assert aws.inventory() == runner.before

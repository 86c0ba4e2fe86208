"""The record of spending and the caps, against the times and prices of the rig's AWS. The tests share one cluster."""

import re
import time

import pytest

from rayform.spec.load import merge
from tests.e2e.test_aws_resources import assert_the_deployer_may
from tests.rig import aws_prices
from tests.rig.aws_cloud import tags
from tests.rig.hosts import AGENT
from tests.rig.project import eventually

pytestmark = [pytest.mark.aws, pytest.mark.cost, pytest.mark.extended]

DISK_AND_ADDRESS = 100 * aws_prices.GP3 / 730 + 0.005
RATES = {
    "head": aws_prices.on_demand("m6i.large") + DISK_AND_ADDRESS,
    "cpu": aws_prices.spot("c5.large", "b") + DISK_AND_ADDRESS,
    "broken": 0.04 + 0.005,
}
HOURLY = round(RATES["head"] + 2.5 * RATES["cpu"], 2)
SPEC = {
    "name": "cost",
    "aws": {"region": "us-west-2", "zones": ["us-west-2b"], "network": {"cidr": "10.73.0.0/16"}},
    "head": {"machine": "m6i.large"},
    "workers": {
        "cpu": {"machine": "c5.large", "spot": True, "max": 9},
        "broken": {"machine": "c5.large", "price": 0.04, "max": 1, "host_setup": "exit 1"},
    },
    "budget": {"hourly": HOURLY, "total": 100},
    "idle_timeout": "5s",
    "launch_timeout": "5m",
}
WANTS_TOO_MUCH = """
import os, time, ray
ray.init()
on = lambda group: ray.remote(num_cpus=2, label_selector={"rayform/group": group})(lambda: time.sleep(600)).remote()
waiting = [on("broken")]
while not os.path.exists(os.path.expanduser("~/.rayform/failures.log")):
    time.sleep(0.5)
waiting += [on("cpu") for _ in range(5)]
time.sleep(600)
"""


@pytest.fixture(scope="module")
def stack(aws, aws_project):
    first_call, project = len(aws.calls), aws_project("dev", SPEC)
    yield project
    project.destroy()
    assert_the_deployer_may(aws, first_call)


@pytest.fixture
def project(stack):
    return stack.ensure_up(SPEC)


@pytest.fixture
def lives(aws, project):
    """Gives the group, the start and the end of every instance that the cluster has had."""
    name = project.outputs()["cluster_name"]
    return lambda: [
        (tags(each)["ray-user-node-type"], aws.started[each.id], aws.ended.get(each.id, time.time()))
        for each in aws.instances(name, ["running", "shutting-down", "terminated"])
    ]


def bill(lives):
    return sum(RATES[group] * (end - start) / 3600 for group, start, end in lives())


def test_the_total_follows_the_bill_through_a_failed_node_scaling_and_a_reboot_under_the_hourly_cap(
    aws, project, lives
):
    def capped():
        status = project.status()
        return status["groups"]["cpu"]["alive"] == 2 and status["not_scaling"]

    def groups_running():
        return [tags(each)["ray-user-node-type"] for each in aws.instances(name, ["running"])]

    name, difference = project.outputs()["cluster_name"], project.status()["spending"]["total"] - bill(lives)
    difference = difference if difference > 0.1 else 0  # The other test has given the head another price for a while.
    project.rayform("submit", "--detach", "--name=greedy", "--", "python", "-c", WANTS_TOO_MUCH)
    assert f"would take the cost over budget.hourly (${HOURLY})" in " ".join(eventually(capped, 240))
    project.rayform("stop", "greedy")
    eventually(lambda: groups_running() == ["head"])
    aws.hosts.reboot(aws.instances(name, ["running"])[0].id)
    spending = eventually(lambda: project.status()["spending"])
    assert spending["total"] - difference == pytest.approx(bill(lives), rel=0.02)
    assert spending["hourly"] == pytest.approx(RATES["head"])
    assert spending["groups"]["broken"]["total"] > 0
    for _, moment, _ in (seen := lives()):
        assert sum(RATES[group] for group, start, end in seen if start <= moment < end) <= HOURLY


def test_the_total_warns_the_job_ends_the_cluster_and_keeps_it_down_until_it_is_raised(aws, project):
    def with_total(total, **more):
        budget = {"hourly": None, "total": round(total, 4)}
        project.configure(merge(SPEC, {"budget": budget, "head": {"price": 36}, **more}))
        return project

    eventually(lambda: project.status()["healthy"])
    project.rayform("submit", "--detach", "--name=long", "sleep 600")
    refusal = with_total(0.0001).refused_up()
    assert re.search(r"costs \$0.00 with no node, \$36.0\d at min .* that is \+\$35.89 at min", refusal)
    assert "job long" in refusal

    # An hour of the head now costs $36, so this is used up in a minute and a half.
    before = project.status()["spending"]["total"]
    total = before + 0.9
    with_total(total, when_busy="interrupt").up()
    project.forget_what_is_up()
    name = project.outputs()["cluster_name"]
    try:
        eventually(lambda: not aws.instances(name), 180)
    except AssertionError:
        look = f"date +%s; tail -n 40 /var/log/{AGENT}.log /opt/rayform/*.json /home/ubuntu/.rayform/spending.json"
        pytest.fail(
            "".join(f"{each.id} is {each.state}:\n{aws.hosts.run(each.id, look)}" for each in aws.instances(name))
        )
    said = re.search(
        r"because budget.total is used up. It had cost \$(\d+\.\d+)", project.rayform("status", fails=True)
    )
    assert before + 0.4 < float(said[1]) <= total
    assert re.search(r"in \d+ s budget.total is used up", project.rayform("logs", "long"))

    assert "Raise budget.total to start it again" in project.up(fails=True)
    project.configure(SPEC)
    project.up()
    assert project.status()["spending"]["total"] == pytest.approx(float(said[1]), abs=0.02)

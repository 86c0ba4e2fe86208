"""A cluster on AWS that heals itself or stops billing. The tests share it."""

import socket
import sys
import threading
import time
from pathlib import Path

import pytest
import requests

from rayform.spec.load import merge
from tests.rig.aws_cloud import tags
from tests.rig.hosts import AGENT
from tests.rig.project import Terminal, eventually

pytestmark = [pytest.mark.aws, pytest.mark.faults, pytest.mark.extended]

SPEC = {
    "name": "heal",
    "aws": {"region": "us-west-2", "zones": ["us-west-2a"], "network": {"cidr": "10.62.0.0/16"}},
    "head": {"machine": "m6i.large"},
    "workers": {"main": {"machine": "c5.large", "spot": True, "max": 1}},
    "idle_timeout": "30m",
    "launch_timeout": "5m",
}
RAYFORM = Path(sys.prefix, "bin/rayform")


@pytest.fixture(scope="module")
def stack(aws_project):
    project = aws_project("dev", SPEC)
    yield project
    project.destroy()


@pytest.fixture
def project(stack):
    return stack.ensure_up(SPEC)


@pytest.fixture
def nodes(aws, project):
    name = project.outputs()["cluster_name"]
    return lambda kind: [each for each in aws.instances(name, ["running"]) if tags(each)["ray-node-type"] == kind]


@pytest.fixture
def head(nodes):
    return nodes("head")[0].id


@pytest.fixture
def worker(project, nodes):
    name = project.python_on_head("result = ray.get(on_group('main', lambda: socket.gethostname()))")
    return next(each for each in nodes("worker") if each.id == name)


def run_until_it_moves(aws, project, worker, meanwhile):
    """Runs a task that ends only on another worker, and returns that one's name."""

    def once_it_runs():
        eventually(lambda: aws.hosts.run(worker.id, "ls /tmp/running"))
        time.sleep(2)  # The head learns that the node is busy.
        meanwhile()

    helper = threading.Thread(target=once_it_runs)
    helper.start()
    host = project.python_on_head(f"""
        def task():
            if socket.gethostname() == "{worker.id}":
                os.system("touch /tmp/running; sleep 600")
            return socket.gethostname()
        result = ray.get(on_group("main", task))
    """)
    helper.join()
    return host


def test_after_a_reboot_ray_runs_on_the_same_machines_and_its_job_has_failed(aws, project, head, worker):
    project.submit("cut-short", "sleep 3600")
    project.rayform("ssh", "echo kept | tee ~/notes >/scratch/notes")
    project.rayform("ssh", "mkdir /scratch/data; echo kept >/scratch/data/notes; sudo mkdir /fast")
    project.rayform("ssh", "echo /scratch/data /fast none bind,noauto | sudo tee -a /etc/fstab")
    aws.hosts.reboot(head)
    eventually(lambda: project.status()["agents"].keys() == {head, worker.id}, 180)
    assert (project.status()["problems"], project.job("cut-short")) == ([], "FAILED")
    assert project.rayform("ssh", "cat ~/notes /scratch/notes /fast/notes").split()[-3:] == ["kept"] * 3
    assert project.python_on_head("result = ray.get(on_group('main', lambda: socket.gethostname()))") == worker.id


def test_a_killed_agent_comes_back_and_then_a_killed_ray(aws, project, head):
    def pid_of(program):
        return aws.hosts.run(head, f"pgrep -f '^[^ ]*python[^ ]* .*{program}'")

    project.submit("survivor", "sleep 3600")
    agent = pid_of("node_agent.py")
    aws.hosts.run(head, f"kill -KILL {agent}")
    eventually(lambda: pid_of("node_agent.py") not in ("", agent) and pid_of("supervisor.py run"), 30)
    assert project.job("survivor") == "RUNNING"

    aws.hosts.run(head, "pkill -KILL -x gcs_server")
    eventually(lambda: (status := project.status())["healthy"] and not status["work"])
    assert project.job("survivor") == "FAILED"
    assert "sleep 3600" in project.rayform("ssh", "ray job logs survivor")


def test_up_with_no_change_repairs_a_dead_ray_and_its_agent(aws, project, head, nodes):
    aws.hosts.run(head, f"systemctl stop {AGENT}; pkill -KILL -x raylet")
    assert "Ray is not running" in project.status()["problems"][0]
    assert "is repaired, with no node replaced: Ray is not running" in project.up()
    assert (project.status()["problems"], [each.id for each in nodes("head")]) == ([], [head])
    project.preview("--expect-no-changes")


def test_on_a_spot_notice_the_replacement_starts_while_the_node_drains(aws, project, worker, nodes):
    seen = {}

    def take_back():
        aws.metadata.give_notice(worker, seconds=45)
        eventually(lambda: len(nodes("worker")) == 2, 30)
        seen["task"] = aws.hosts.run(worker.id, "pgrep -xf 'sleep 600'")
        seen["notes"] = " ".join(project.status()["notes"])

    assert run_until_it_moves(aws, project, worker, take_back) != worker.id
    assert seen["task"]
    assert f"{worker.id} is draining" in seen["notes"]
    eventually(lambda: len(nodes("worker")) == 1)


def test_the_task_of_a_worker_that_vanishes_ends_on_its_replacement(aws, project, worker):
    def take_back():
        aws.hosts.unplug(worker.id)
        aws.client("ec2").terminate_instances(InstanceIds=[worker.id])

    assert run_until_it_moves(aws, project, worker, take_back) != worker.id
    keepalive = project.python_on_head(
        "result = ray.get(on_group('main', lambda: os.environ['RAY_grpc_client_keepalive_time_ms']))"
    )
    assert keepalive == "20000"


def test_shutdown_waits_for_people_says_when_it_cannot_tell_and_holds_across_a_reboot(aws, project, head, nodes):
    def says(text):
        status = project.status()
        return text in " ".join(status["notes"] + status["problems"])

    def keep_using(port, until):
        while not until.wait(1):
            requests.get(f"http://127.0.0.1:{port}/api/version")

    terminal = Terminal()
    shell = project.start(RAYFORM, "ssh", terminal=terminal.device)
    project.configure(merge(SPEC, {"shutdown": {"idle": "25s"}}))
    project.up()
    time.sleep(35)
    assert says("not idle: a shell is open")

    tunnel, done = project.start(RAYFORM, "dashboard"), threading.Event()
    port = int(tunnel.stdout.readline().rpartition(":")[2])
    socket.create_connection(("127.0.0.1", port)).close()
    threading.Thread(target=keep_using, args=[port, done], daemon=True).start()
    terminal.type("exit\n")
    shell.wait(30)
    eventually(lambda: says("not idle: a forwarded connection is in use"), 20)
    done.set()

    aws.hosts.run(head, "pkill -KILL -f dashboard/dashboard.py; pkill -KILL -f ^ray-dashboard-")
    eventually(lambda: says("cannot tell whether the cluster is busy"), 60)

    aws.hosts.reboot(head)
    project.forget_what_is_up()
    eventually(lambda: not nodes("head") + nodes("worker"), 180)
    tunnel.wait(60)
    assert says("because shutdown.idle has passed")

"""The local target, through the real Pulumi engine."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.rig.paths import REPOSITORY
from tests.rig.project import Project, eventually
from tests.specs import LOCAL

pytestmark = pytest.mark.local


def processes_under(home):
    """The processes of the local nodes under this HOME."""
    found = []
    for process in psutil.process_iter(["environ", "cmdline", "status"]):
        marked = (process.info["environ"] or {}).get("RAYFORM_LOCAL_NODE", "").startswith(str(home))
        if marked and process.info["status"] != psutil.STATUS_ZOMBIE:
            found.append(process)
    return found


def start_demo(home):
    return subprocess.Popen(
        [Path(sys.prefix, "bin/rayform"), "demo"],
        cwd=REPOSITORY,
        env=os.environ | {"HOME": str(home)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


@pytest.fixture
def leaves_no_process(home):
    before = set(psutil.pids())
    yield
    assert processes_under(home) == []
    if os.environ.get("RAYFORM_TEST_SANDBOX"):  # where every process is ours
        eventually(lambda: set(psutil.pids()) <= before, seconds=10)


@pytest.mark.usefixtures("leaves_no_process")
def test_the_demo_scales_a_group_from_zero_and_leaves_nothing(home):
    demo = start_demo(home)
    output, _ = demo.communicate(timeout=300)
    assert demo.returncode == 0, output
    assert "nodes at the start: head, tokenize\n" in output
    assert "into 4 shards on: shuffle\n" in output
    assert [path.name for path in home.rglob("*")] == [".rayform"]


@pytest.mark.extended
@pytest.mark.usefixtures("leaves_no_process")
def test_the_demo_cleans_up_on_ctrl_c(home):
    demo = start_demo(home)
    eventually(lambda: any("gcs_server" in " ".join(each.info["cmdline"] or []) for each in processes_under(home)))
    os.killpg(demo.pid, signal.SIGINT)
    output, _ = demo.communicate(timeout=60)
    assert demo.returncode != 0
    assert "Traceback" not in output
    assert [path.name for path in home.rglob("*")] == [".rayform"]


@pytest.fixture
def users_own_ray(rig_available, tmp_path):
    """On Ray's default ports, so only in the sandbox."""
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # Without it, Ray asks the clouds' metadata addresses.
    environment = os.environ | {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "disabled"}
    ray = Path(sys.prefix, "bin/ray")
    start = [ray, "start", "--head", "--block", "--node-ip-address=127.0.0.1", "--num-cpus=0"]
    process = subprocess.Popen(start, env=environment, stdout=subprocess.DEVNULL)
    status = [ray, "health-check", "--address=127.0.0.1:6379"]

    def healthy():
        return process.poll() is None and subprocess.run(status, env=environment, capture_output=True).returncode == 0

    eventually(healthy)
    yield healthy
    process.terminate()
    process.wait()


@pytest.mark.extended
def test_two_clusters_and_the_users_own_ray_do_not_harm_each_other(tmp_path, users_own_ray):
    project = Project(tmp_path, tmp_path / "state", "one").init(LOCAL | {"storage": True})
    project.up()
    first = project.outputs()
    project.python_on_head(
        "result = ray.get(on_group('cpu', lambda: os.mkdir(os.environ['RAYFORM_STORAGE'] + '/run')))"
    )
    work = project.start_work("cpu")

    project.stack = "two"
    project.init(LOCAL).up()
    assert project.outputs()["auth_token"] != first["auth_token"]
    assert "42" in project.ray("exec", "ray job submit -- python -c 'print(6 * 7)'")
    listening = [
        connection.laddr.ip
        for process in processes_under(project.home)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert listening
    assert all(address.endswith("127.0.0.1") for address in listening)
    project.destroy()

    project.stack = "one"
    project.pulumi("stack", "select", "one")
    assert project.work() == work
    assert f"kept {first['storage_url']}, because it holds data" in project.destroy()
    assert Path(first["storage_url"], "run").is_dir()
    assert users_own_ray()
    assert processes_under(project.home) == []


@pytest.mark.extended
@pytest.mark.daily
def test_a_command_chooses_among_a_stacks_clusters(tmp_path):
    project = Project(tmp_path, tmp_path / "state", "dev").init()
    spec = LOCAL | {"launch": False}
    program = (
        f"from rayform import RayCluster\nfor name in ('etl', 'train'): RayCluster(name, {spec} | {{'name': name}})"
    )
    (project.folder / "__main__.py").write_text(program)
    project.up()
    assert re.search("give --cluster with one of: (etl, train|train, etl)", project.rayform("jobs", fails=True))
    assert "/.rayform/etl-dev-" in project.rayform("config", "--cluster", "etl")
    project.destroy()


def test_mistakes_fail_at_preview_together_and_with_no_traceback(tmp_path):
    project = Project(tmp_path, tmp_path / "state", "local").init(overrides={"workers": {"tokenize": {"mni": 1}}})
    with (project.folder / "ray_configs/local.yaml").open("a") as spec:
        spec.write("idle_timout: 5m\n")
    output = project.pulumi("preview", fails=True)
    assert "Pulumi.local.yaml (rayform:overrides): workers.tokenize.mni: unknown key; did you mean min?" in output
    assert "ray_configs/local.yaml:8: idle_timout: unknown key; did you mean idle_timeout?" in output
    assert "Traceback" not in output

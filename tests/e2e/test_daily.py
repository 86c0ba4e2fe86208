"""A day's work on each cloud. The tests of a cloud share one cluster."""

import json
import os
import re
import signal
import sys
from types import SimpleNamespace

import pytest
import requests
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from rayform.spec.load import merge
from tests.e2e.test_aws_resources import assert_the_deployer_may
from tests.e2e.test_gitops import play
from tests.rig.browser import browser
from tests.rig.gcp_cloud import SHORT_BATCHES
from tests.rig.paths import REPOSITORY
from tests.rig.project import eventually

pytestmark = [pytest.mark.daily, pytest.mark.extended]

SHARED = {
    "name": "daily",
    "workers": {"cpu": {"spot": True, "min": 1, "max": 1}},
    "software": {"env": {"TEAM": "ml"}},
    "files": {"~/src": "src"},
    "storage": True,
    "shutdown": {"idle": "1h", "after": "5h"},
    "launch_timeout": "5m",
}
PLACES = {
    "aws": {"region": "us-west-2", "zones": ["us-west-2a"], "network": {"cidr": "10.71.0.0/16"}},
    "gcp": {"project": "my-project", "zone": "us-east1-c", "network": {"cidr": "10.72.0.0/16"}},
}
MACHINES = {"aws": "m6i.large", "gcp": "n2-standard-2"}
TRAIN = """
import os, sys, ray, extra
ray.init()
print(sys.argv[1], ray.get(ray.remote(lambda: [extra.version, os.environ["RATE"], os.environ["KEY"]]).remote()))
sys.exit(3)
"""
STUCK = """
import ray, time
ray.init()
waiting = [ray.remote(num_gpus=1)(lambda: 0).remote(), ray.util.placement_group([{"CPU": 2}] * 2, "STRICT_SPREAD")]
print("waiting now", flush=True)
time.sleep(3600)
"""


@pytest.fixture(scope="module", params=[pytest.param(name, marks=getattr(pytest.mark, name)) for name in PLACES])
def stack(request, mirror):
    target, machine = request.param, {"machine": MACHINES[request.param]}
    cloud, spec = request.getfixturevalue(target), SHARED | {target: PLACES[target]}
    spec, first_call = merge(spec, {"head": machine, "workers": {"cpu": machine}}), len(cloud.calls)
    project = request.getfixturevalue(f"{target}_project")("dev", spec)
    project.configure(**SHORT_BATCHES if target == "gcp" else {})
    (project.folder / "src").mkdir()
    (project.folder / "src/train.py").write_text(TRAIN)
    mirror.publish("extra", "1.0")
    yield SimpleNamespace(target=target, cloud=cloud, project=project, spec=spec, machine=MACHINES[target])
    project.destroy()
    if target == "aws":
        assert_the_deployer_may(cloud, first_call)
    buckets = cloud.storage.buckets if target == "gcp" else cloud.client("s3").list_buckets()["Buckets"]
    assert "-records" not in repr(list(buckets))


@pytest.fixture
def project(stack):
    return stack.project.ensure_up(stack.spec)


def read_until(process, pattern):
    seen = ""
    for line in process.stdout:
        seen += line
        if found := re.search(pattern, line):
            return found
    raise AssertionError(f"{pattern} did not come:\n{seen}")


def interrupt(process):
    os.killpg(process.pid, signal.SIGINT)
    return process.communicate(timeout=60)[0]


def test_a_job_gets_its_folder_packages_and_variables_and_its_output_stays(project, mirror):
    index = ["--index-url", f"{mirror.url}/simple", "--trusted-host", mirror.url.split("/")[2]]
    (project.folder / "env.yml").write_text(f"env_vars: {{RATE: 0.10}}\npip: {{pip_install_options: {index}}}")
    options = ["--name=first", "--working-dir=src", "--pip=extra", "--env=KEY", "--runtime-env=env.yml"]
    job = project.start_rayform("submit", *options, "--", "python", "train.py", "a 'b' $c", KEY="mine")
    output, _ = job.communicate(timeout=300)
    printed = "\na 'b' $c ['1.0', '0.10', 'mine']\n"
    assert (job.returncode, output.count(printed)) == (3, 1), output
    assert printed in project.rayform("logs", "first")
    listed = project.jobs()["first"]
    assert (listed["state"], listed["owner"], listed["exit_status"]) == ("FAILED", "root", 3)
    assert listed["command"].startswith("python train.py")


def test_ctrl_c_leaves_the_job_status_says_why_it_is_stuck_and_stop_ends_it(stack, project):
    job = project.start_rayform("submit", "--name=stuck", "--", "python", "-c", STUCK)
    read_until(job, "^waiting now")
    assert re.search(r"stuck goes on.*rayform logs --follow stuck.*rayform stop stuck", interrupt(job), re.DOTALL)

    def complete():
        seen = project.status()
        return len(seen["problems"]) == 2 and all(each["in_use"] for each in seen["nodes"]) and seen

    try:
        status = eventually(complete, 60)
    finally:
        assert project.rayform("stop", "stuck") == "stuck was stopped.\n"
    assert status["problems"] == [
        "a task or actor can never run: it needs 1 CPU and 1 GPU on one node, and no group has any GPU",
        "a placement group can never run: it needs 2 times 2 CPU, and the cluster at its largest has room for 1",
    ]
    machines = [(each["machine"], each["market"]) for each in status["nodes"]]
    assert machines == [(stack.machine, "on demand"), (stack.machine, "spot")]
    assert [each["name"] for each in status["work"]] == ["stuck"]
    assert 4 * 3600 < status["seconds_left"] < 5 * 3600


def test_an_edit_is_never_run_as_old_code(project):
    script = project.folder / "src/train.py"
    try:
        script.write_text("print('new')")
        assert "src has changed since the last `pulumi up`" in project.rayform("submit", "true", fails=True)
    finally:
        script.write_text(TRAIN)


@pytest.mark.parametrize("place", ["cpu:/scratch/my $data", "storage:runs/my $data"])
def test_a_folder_goes_there_and_comes_back(project, place, tmp_path):
    files = {"weights.bin": os.urandom(9 * 2**20), "logs/a 'b'.txt": b""}
    for name, content in files.items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_bytes(content)
    assert "(9.4 MB)" in project.rayform("cp", tmp_path / "data", place)
    project.rayform("cp", place, tmp_path)
    assert {name: (tmp_path / "my $data" / name).read_bytes() for name in files} == files


def test_a_workers_port_comes_here_and_plain_rsync_reaches_the_head(project, tmp_path):
    serve = "echo $RAYFORM_GROUP >/scratch/who; cd /scratch; exec timeout 120 python -um http.server -b 127.0.0.1 8000"
    server = project.start_rayform("ssh", "--node=cpu", serve)
    read_until(server, "Serving")
    tunnel = project.start_rayform("forward", "--node=cpu", "8123:8000")
    assert read_until(tunnel, r"^8000: (\S+)")[1] == "http://127.0.0.1:8123"
    assert requests.get("http://127.0.0.1:8123/who").text == "cpu\n"
    for process in (tunnel, server):
        interrupt(process)

    (tmp_path / "config").write_text(project.rayform("ssh-config", "--host=ray"))
    project.run("rsync", "-e", f"ssh -F {tmp_path}/config", "ray:src/train.py", tmp_path)
    assert (tmp_path / "train.py").read_text() == TRAIN


def test_commands_share_one_ssh_connection(project):
    def client_port():
        return project.rayform("ssh", "echo $SSH_CONNECTION").split()[-3]

    assert eventually(lambda: client_port() == client_port(), 30)  # The first command opens it in the background.


def test_the_docs_script_reaches_the_cluster_from_here_with_the_token(project):
    page = (REPOSITORY / "docs/daily.md").read_text()
    exports, script = re.search(r"```sh\n(export RAY_AUTH.*?)```.*?```python\n(.*?)```", page, re.DOTALL).groups()
    (project.folder / "from_here.py").write_text(script)
    tunnel = project.start_rayform("dashboard")
    read_until(tunnel, "^dashboard: http://127.0.0.1:8265")
    try:
        path = f"{sys.prefix}/bin:{project.environment['PATH']}"
        assert "raysubmit_" in project.run("bash", "-ec", f"{exports}python from_here.py", PATH=path)
    finally:
        interrupt(tunnel)


def test_a_notebook_in_a_browser_runs_a_task_on_a_worker(project, tmp_path):
    notebook = project.start_rayform("notebook")
    url = read_until(notebook, r"JupyterLab: (http://127.0.0.1:\d+)(\S+)")
    try:
        assert requests.get(f"{url[1]}/api/contents").status_code == 403
        with browser(tmp_path) as page:
            page.get(url[1] + url[2])
            eventually(lambda: not page.execute_script("return document.getElementById('jupyterlab-splash')"))
            page.find_element(By.CSS_SELECTOR, ".jp-LauncherCard[data-category=Notebook]").click()
            # JupyterLab drops a cell that is run before there is a kernel, and its toolbar says "idle" by then.
            eventually(lambda: "(the cluster's) | Idle" in page.find_element(By.ID, "jp-main-statusbar").text)
            page.find_element(By.CSS_SELECTOR, ".jp-Notebook .cm-content").click()
            task = "lambda: os.environ['TEAM'] + '-on-' + os.environ['RAYFORM_GROUP']"
            keys = ActionChains(page).send_keys(f"import os, ray; ray.init(); ray.get(ray.remote({task}).remote())")
            keys.key_down(Keys.SHIFT).send_keys(Keys.ENTER).key_up(Keys.SHIFT).perform()
            assert page.find_element(By.CSS_SELECTOR, ".jp-OutputArea-executeResult pre").text == "'ml-on-cpu'"
        listening = project.rayform("ssh", "ss -Hltnp | grep -w $(pgrep -f 'labapp.*ServerApp[.]port=[0-9]')")
        assert [line.split()[3].split(":")[0] for line in listening.splitlines()] == ["127.0.0.1"]
    finally:
        interrupt(notebook)
    project.rayform("ssh", "timeout 60 sh -c 'while pgrep -f \"labap[p]|kernelap[p]\"; do sleep 0.5; done'")


def test_doctor_counts_other_machines_against_the_quota_but_not_the_clusters_own(stack, project, monkeypatch):
    if stack.target == "aws":
        monkeypatch.setitem(stack.cloud.quotas, "L-1216C47A", 64)
        request = stack.cloud.client("ec2").describe_instances(
            Filters=[{"Name": "instance-state-name", "Values": ["running"]}]
        )
        assert sum(len(each["Instances"]) for each in request["Reservations"]) == 2
        others = stack.cloud.add_props("another", InstanceType="m6i.2xlarge")
        said = project.rayform("doctor")
        stack.cloud.client("ec2").terminate_instances(InstanceIds=others)
        assert re.search(r"On-Demand Standard .* needs 2 vCPUs, and 56 of 64 are free", said)
    else:
        monkeypatch.setattr(stack.cloud, "quotas", [{"metric": "IN_USE_ADDRESSES", "limit": 8, "usage": 9}])
        said = project.rayform("doctor", fails=True)
        assert re.search(r"external IP addresses .* needs 2 addresses, and 1 of 8 are free", said)


def test_the_specs_job_ends_the_cluster_and_is_run_again_only_when_asked(stack, project):
    def nodes():
        return stack.cloud.instances(name)

    name, tried = project.outputs()["cluster_name"], "ls src/train.py; test -e tried || { touch tried; exit 9; }"
    project.configure(merge(stack.spec, {"job": {"run": f"{tried}; echo $((6 * 7))", "retries": 1}}))
    assert re.search(r"Started job-\S+ The cluster ends when it does", project.up())
    project.forget_what_is_up()
    output = project.rayform("logs", "--follow", "job")
    assert output.count("\n42\n") == 1, output
    eventually(lambda: not nodes())

    attempts = [job for name, job in project.jobs().items() if name.startswith("job-")]
    assert [(job["state"], job["exit_status"]) for job in attempts] == [("FAILED", 9), ("SUCCEEDED", 0)]
    assert re.search(r"It ended at .* because its job job-\S+-retry-1 succeeded", project.rayform("status"))
    project.rayform("cp", f"storage:rayform-jobs/{name}/summaries", "saved")
    saved = [json.loads(path.read_text()) for path in (project.folder / "saved").iterdir()]
    assert sorted(job["exit_status"] for job in saved if job["run"]) == [0, 9]
    assert "\n42\n" in project.rayform("logs", attempts[1]["name"])
    project.up()
    project.forget_what_is_up()
    assert not nodes()

    if stack.target == "aws":  # The nightly workflow, with a job that fails.
        project.configure(merge(stack.spec, {"job": "echo broken; exit 4", "workers": {"cpu": {"min": 0}}}))
        assert re.search(r"\nbroken\n.*failed with status 4", play(project, "job", fails=True), re.DOTALL)
        eventually(lambda: not nodes())

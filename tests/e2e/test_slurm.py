"""Ray on a real two-node Slurm, as an ordinary user."""

import json
import os
import re
import shlex
import signal
import sys
from pathlib import Path

import pytest
import requests
import yaml

from rayform.spec.load import merge
from tests.rig.hosts import LAUNCHER
from tests.rig.paths import DOWNLOADS, REPOSITORY
from tests.rig.project import Terminal, eventually
from tests.rig.wheels import write_wheel

pytestmark = pytest.mark.slurm
extended = pytest.mark.extended

SPEC = {"name": "rig", "slurm": {"nodes": 2, "cpus": 2, "gpus": 2, "memory_gb": 3, "time": "20m"}, "monitoring": False}
IMAGES = {"CE_IMAGES": "/images"}
ON_EACH_NODE = """
import json, os, ray, socket, sys
ray.init(log_to_driver=False)
task = ray.remote(num_gpus=1)(lambda: {expression})
names = sorted(node["Labels"]["rayform/node"] for node in ray.nodes() if node["Alive"])
print("RESULT", json.dumps(ray.get([task.options(label_selector={{"rayform/node": name}}).remote() for name in names])))
"""


def on_each_node(expression):
    return ["python", "-c", ON_EACH_NODE.format(expression=expression)]


def result(output):
    assert "RESULT " in output, output
    return json.loads(output.split("RESULT ")[-1].splitlines()[0])


@pytest.fixture(autouse=True)
def nothing_is_left(slurm):
    yield
    try:
        eventually(lambda: not slurm.jobs(), 30)
        assert slurm.leftovers() == ""
    finally:
        slurm.as_root("scancel --user=ubuntu")
        for path in slurm.bin.iterdir():
            path.unlink()
        for name in ("srun", "disk-is-full", "use-squashfuse"):
            (slurm.home / name).unlink(missing_ok=True)


def saved(slurm, /, **changes):
    path = slurm.home / "spec.yaml"
    path.write_text(yaml.safe_dump(merge(SPEC, changes)))
    return path


def in_job(slurm, outputs, *command):
    (run,) = slurm.shared.rglob(f"{outputs['job_name']}-{outputs['job_id']}")
    step = ["srun", f"--jobid={outputs['job_id']}", "--overlap", "-N1", "-n1", f"--nodelist={outputs['head_node']}"]
    return slurm.run(*step, "python3", run / "agent.py", "enter", *command)[1]


@extended
@pytest.mark.software
def test_with_a_venv_packages_and_variables_change_in_the_running_job(slurm):
    for version in ("1.0", "2.0"):
        write_wheel(slurm.home, "small", version)

    def spec(version):
        variables = {"PIP_FIND_LINKS": str(slurm.home), "PIP_NO_INDEX": "1", "VALUE": version}
        return merge(
            SPEC, {"slurm": {"venv": "~/live-venv"}, "software": {"pip": f"small=={version}", "env": variables}}
        )

    project = slurm.project_on_login("live", spec("1.0"))
    project.up()
    jobs, look = slurm.jobs(), on_each_node("[__import__('small').version, os.environ['VALUE']]")
    wait = shlex.join(["sh", "-c", 'touch waiting; until [ -e go ]; do sleep 0.2; done; exec "$@"', "-", *look])
    shell = project.start(Path(sys.prefix, "bin/rayform"), "ssh", f"cd {project.folder} && {wait}")
    eventually((project.folder / "waiting").exists)
    project.configure(spec("3.0"))
    assert "The job goes on as it was" in project.up(fails=True)
    project.configure(spec("2.0"))
    project.up()
    (project.folder / "go").touch()
    assert result(shell.communicate(timeout=120)[0]) == [["1.0", "1.0"]] * 2
    assert result(project.rayform("ssh", "--", *look)) == [["2.0", "2.0"]] * 2
    assert slurm.jobs() == jobs
    project.destroy()


def test_pulumi_on_the_login_node(slurm):
    project = slurm.project_on_login("here", SPEC)
    project.up()
    outputs = project.outputs()
    assert (slurm.jobs(), outputs["head_node"]) == ([outputs["job_id"]], "n1")
    assert outputs["auth_token"] not in project.pulumi("stack", "export")

    variables = "[socket.gethostname(), sorted(k for k in os.environ if 'VISIBLE_DEV' in k or 'PULUMI' in k)]"
    seen = result(in_job(slurm, outputs, *on_each_node(f"{variables} + [ray.cluster_resources()]")))
    assert [each[:2] for each in seen] == [[node, ["CUDA_VISIBLE_DEVICES"]] for node in ("n1", "n2")]
    resources = seen[0][2]
    assert (resources["CPU"], resources["GPU"]) == (4, 4)
    assert resources["memory"] + resources["object_store_memory"] == pytest.approx(2 * 3 * 2**30, rel=0.01)

    project.preview("--expect-no-changes")
    project.destroy()
    assert slurm.jobs() == []
    assert {path.parent.name for path in project.home.rglob("logs/*/raylet.out")} == {"n1", "n2"}


def files_go_to_a_worker_and_to_the_storage_and_come_back(project):
    content = bytes(range(256)) * 1000
    (project.folder / "sent").write_bytes(content)
    for index, place in enumerate(["n2:copy", "storage:a/copy"]):
        project.rayform("cp", "sent", place)
        project.rayform("cp", place, f"back-{index}")
        assert (project.folder / f"back-{index}").read_bytes() == content


@extended
@pytest.mark.daily
def test_the_specs_job_is_the_batch_jobs_command_and_runs_once(slurm):
    command = "test -e ~/tried || { touch ~/tried; exit 9; }; python -c 'print(6 * 7)'; exit 3"
    project = slurm.project_on_login("job", merge(SPEC, {"slurm": {"nodes": 1}, "job": {"run": command, "retries": 1}}))
    project.up()
    job_id = project.outputs()["job_id"]
    eventually(lambda: not slurm.jobs())
    assert "ExitCode=3:0" in slurm.as_root(f"scontrol show job {job_id}")
    assert "\n42\n" in next(project.home.rglob(f"*-{job_id}.log")).read_text()
    assert [job["exit_status"] for job in project.jobs().values()] == [9, 3]
    assert "\n42\n" in project.rayform("logs", "--follow", "job", fails=True)
    assert "retry-1 failed with status 3" in project.rayform("status", fails=True)
    project.up("--expect-no-changes")
    project.up(RAYFORM_RERUN="1")
    assert project.outputs()["job_id"] != job_id
    project.destroy()


@extended
@pytest.mark.daily
def test_over_ssh_beside_another_cluster_and_past_the_time_limit(slurm, tmp_path):
    neighbour = slurm.project_on_login("neighbour", SPEC)
    spec = merge(SPEC, {"slurm": {"ssh": "cluster"}, "storage": "~/my results"})
    project = slurm.project_over_ssh(tmp_path, spec)
    starting = neighbour.start_up()
    project.up()
    assert starting.communicate(timeout=200)[0]
    first, other = project.outputs(), neighbour.outputs()
    assert first["auth_token"] != other["auth_token"]
    assert (first["storage_url"], "storage_url" in other) == (f"{slurm.home}/my results", False)

    actor = "import ray; ray.remote(type('A', (), {})).options(name='a', lifetime='detached').remote()"
    in_job(slurm, first, "python", "-c", actor)
    project.configure(merge(spec, {"software": {"env": {"NEW": "1"}}}))
    assert "because of: software.env." in project.preview()
    assert "actor a" in project.up(fails=True)
    project.configure(merge(spec, {"slurm": {"ssh": "ubuntu@cluster"}}))
    assert "actor a" in project.up(fails=True)
    project.configure(spec)

    status = json.loads(project.rayform("status", "--json"))
    assert (status["groups"]["job"]["alive"], status["work"][0]["name"]) == (2, "a")
    assert 0 < status["seconds_left"] < 20 * 60
    assert status["used"]["node_hours"] == pytest.approx(2 * (20 * 60 - status["seconds_left"]) / 3600, abs=0.01)
    assert project.rayform("ssh", "--node=n2", "echo on-$(hostname)").split()[-1] == "on-n2"
    assert "42\n" in project.rayform("submit", "python", "-c", "print(6 * 7)")
    assert "raylet.out" in project.rayform("logs", "nothing", fails=True)
    files_go_to_a_worker_and_to_the_storage_and_come_back(project)

    slurm.as_root(f"scontrol update JobId={first['job_id']} EndTime=now")
    eventually(lambda: first["job_id"] not in slurm.jobs())
    assert "reached its time limit" in project.rayform("status", fails=True)
    assert [job["state"] for job in project.jobs().values()] == ["SUCCEEDED"]
    project.up()
    assert sorted(slurm.jobs()) == [other["job_id"], project.outputs()["job_id"]]

    project.destroy()
    assert result(in_job(slurm, other, *on_each_node("socket.gethostname()"))) == ["n1", "n2"]
    assert (slurm.home / "my results").is_dir()
    neighbour.destroy()


@extended
def test_a_bad_partition_and_an_interrupted_wait_in_the_queue(slurm):
    project = slurm.project_on_login("queue", merge(SPEC, {"slurm": {"partition": "nope"}}))
    assert "invalid partition specified: nope" in project.up(fails=True)

    project.configure(merge(SPEC, {"slurm": {"sbatch": ["--begin=now+1hour"], "queue_timeout": "2s"}}))
    assert "PENDING (BeginTime)" in project.up(fails=True)
    (ours,) = slurm.jobs()
    _, other = slurm.run("sbatch", "--parsable", "--hold", "--wrap=true")
    project.destroy()
    assert (slurm.jobs(), ours != other.strip()) == ([other.strip()], True)
    slurm.as_root(f"scancel {other}")


@extended
@pytest.mark.faults
def test_the_shell_with_monitoring_and_its_port_forward(slurm, tmp_path):
    slurm.stand_in(
        "grafana",
        'echo "$GF_SERVER_HTTP_ADDR $GF_AUTH_ANONYMOUS_ENABLED $GF_SECURITY_ADMIN_PASSWORD $*" >~/grafana; sleep 600',
    )
    terminal = Terminal()
    until, theirs = terminal.until, terminal.device
    spec = saved(slurm, monitoring=None, slurm={"ssh": "cluster"})
    shell = slurm.start("setsid", "--ctty", "--wait", "rayform", "slurm", "shell", spec, stdin=theirs, stdout=theirs)
    os.close(theirs)
    forward = until(r"(ssh -N .*)\r")[1]
    until(r"n1 +10.99.0.11 +alive +2 CPUs +2 GPUs +head\s+n2 +10.99.0.12 +alive")
    until(r"\$ $")
    terminal.type("echo on-$(hostname)-$(ray list nodes | grep -c ALIVE)\n")
    assert until(r"on-(n\d-\d)")[1] == "n1-2", terminal.screen

    tunnel = slurm.project_over_ssh(tmp_path, SPEC).start(*shlex.split(forward))

    token = Path(until(r"The token is in (\S+)\.")[1]).read_text()
    url = "http://127.0.0.1:9090/api/v1/targets"

    def health():
        try:
            targets = requests.get(url, auth=("ray", token)).json()["data"]["activeTargets"]
        except OSError:
            return []
        return [target["health"] for target in targets]

    eventually(lambda: health() == ["up"] * 4)
    assert [requests.get(url, auth=login).status_code for login in (None, ("ray", "guess"))] == [401, 401]
    charts = requests.get("http://127.0.0.1:8265/api/prometheus_health", headers={"Authorization": f"Bearer {token}"})
    assert charts.json()["result"]
    os.killpg(tunnel.pid, signal.SIGTERM)
    *settings, _, _, config = (slurm.home / "grafana").read_text().split()
    assert settings == ["127.0.0.1", "false", token]
    assert "provisioning" in slurm.as_root(f"cat {config.removeprefix('--config=')}", "n1")
    listening = slurm.as_root("ss -Hltnp", "n1").splitlines()
    assert [line.split()[3].split(":")[0] for line in listening if "prometheus" in line] == ["127.0.0.1"]

    terminal.type("exit 7\n")
    assert shell.wait(60) == 7


@extended
def test_tasks_in_real_apptainer_use_the_venv_and_write_to_the_storage(slurm, mirror):
    mirror.publish("layered", "1.0")
    image = slurm.shared / "image"
    for folder in ("usr", "etc", "tmp", "proc", "sys", "dev", "var/tmp"):
        (image / folder).mkdir(parents=True)
    for link in ("bin", "lib", "lib64"):
        (image / link).symlink_to(f"usr/{link}")
    (image / "marker").write_text("in the image")
    (image / ".singularity.d/env").mkdir(parents=True)
    (image / ".singularity.d/env/90-environment.sh").write_text(f"export PATH={sys.prefix}/bin:/usr/bin\n")
    slurm.give_to_the_user(image)
    slurm.stand_in(
        "apptainer",
        f'PATH={DOWNLOADS}/apptainer/bin:$PATH exec apptainer "$1" --writable-tmpfs "${{@:2}}"',
    )
    container = {
        "engine": "apptainer",
        "image": str(image),
        "mounts": ["/usr", sys.base_prefix, sys.prefix, str(REPOSITORY)],
    }
    text = """a 'b' "c" $HOME `d`\nRAYFORM_END"""
    index = {"PIP_INDEX_URL": f"{mirror.url}/simple", "PIP_TRUSTED_HOST": LAUNCHER}
    spec = saved(
        slurm,
        monitoring=None,
        slurm={"container": container, "venv": "~/venv", "interface": "eth0"},
        software={"pip": "layered", "env": index | {"TEXT": text}},
        storage="${RESULTS}/it's `mine`",
    )
    results = slurm.shared / "results"
    write = "open(os.environ['RAYFORM_STORAGE'] + '/' + socket.gethostname(), 'w').close()"
    seen = on_each_node(
        f"{write} or [__import__('layered').version, sys.prefix, open('/marker').read(), os.environ['TEXT']]"
    )
    status, output = slurm.run("rayform", "slurm", "shell", spec, "--", *seen, environment={"RESULTS": str(results)})
    assert result(output) == [["1.0", f"{slurm.home}/venv", "in the image", text]] * 2
    assert (status, output.count("Grafana is not installed")) == (0, 1)
    assert {path.name for path in (results / "it's `mine`").iterdir()} == {"n1", "n2"}


@extended
def test_inside_an_allocation_with_a_proxy_and_a_recording_container_engine(slurm):
    slurm.install_container_tools()
    spec = saved(slurm, slurm={"container": {"engine": "cscs", "image": "${CE_IMAGES}/a.sqsh"}})
    command = ["rayform", "slurm", "shell", spec, "--", "bash", "-c", "ray job submit -- true && exit 5"]
    proxy = {"http_proxy": "http://127.0.0.1:9", "https_proxy": "http://127.0.0.1:9"}
    status, output = slurm.run("salloc", "-N2", "-c2", "--job-name=mine", *command, environment=proxy | IMAGES)
    assert status == 5, output
    steps = (slurm.home / "srun").read_text().splitlines()
    assert [bool(re.search(r"--environment=/\S+/mine-\S+/environment.toml", step)) for step in steps] == [True, True]


@extended
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"software": {"setup": "test $(hostname) = n1 || sleep 600"}, "launch_timeout": "10s"}, "had not joined: n2"),
        ({"software": {"setup": "test $(hostname) = n1"}}, "n2: the setup command `test $(hostname) = n1` exited"),
        ({"software": {"setup": "test $(hostname) = n1 || kill -9 $PPID"}}, "n2: task 1: Killed"),
        ({"slurm": {"interface": "ib9"}}, "there is no interface ib9"),
        ({"software": {"env": {"RAY_OVERRIDE_RESOURCES": "{"}}}, "`ray start` exited"),
    ],
    ids=["never-joins", "worker-fails", "worker-killed", "no-interface", "head-fails"],
)
def test_a_cluster_that_cannot_start_fails_with_the_cause(slurm, changes, cause):
    status, output = slurm.run("rayform", "slurm", "shell", saved(slurm, **changes), "--", "true")
    assert (status, cause in output) == (1, True), output


@extended
@pytest.mark.parametrize("squashfuse", [False, True], ids=["unpacked", "squashfuse"])
def test_pyxis_keeps_no_container_and_gives_tasks_no_rank(slurm, squashfuse):
    slurm.install_container_tools()
    if squashfuse:
        (slurm.home / "use-squashfuse").touch()
    container = {"engine": "pyxis", "image": "/a.sqsh"}
    spec = saved(slurm, slurm={"nodes": 1, "container": container}, software={"setup": 'touch "$ROOTFS/installed"'})
    ranks = on_each_node("[name for name in ('RANK', 'LOCAL_RANK', 'WORLD_SIZE') if name in os.environ]")
    _, output = slurm.run("rayform", "slurm", "shell", spec, "--", "bash", "-c", 'ls "$ROOTFS"; "$@"', "-", *ranks)
    assert (result(output), slurm.leftovers()) == ([[]], "")
    assert ("installed" in output.split()) != squashfuse


@extended
def test_a_later_login_enters_a_container_engine_job_whose_results_outlive_it(slurm):
    slurm.install_container_tools()
    container = {"engine": "cscs", "image": "${CE_IMAGES}/a.sqsh"}
    project = slurm.project_on_login("later", merge(SPEC, {"slurm": {"container": container}, "storage": True}))
    project.up(**IMAGES)
    storage = Path(project.outputs()["storage_url"])
    assert storage.parent == project.home / ".rayform/jobs"
    project.rayform("ssh", 'hostname >"$RAYFORM_STORAGE/result"')
    assert f"kept {storage}, because it holds data" in project.destroy()

    project.configure(merge(SPEC, {"storage": True, "launch": False}))
    project.up()
    assert (project.outputs()["storage_url"], (storage / "result").read_text()) == (str(storage), "n1\n")
    (storage / "result").unlink()
    assert "holds data" not in project.destroy()
    assert not storage.exists()


@extended
def test_build_image_keeps_a_good_import_and_never_a_broken_one(slurm):
    slurm.install_container_tools()
    (slurm.home / "Dockerfile").write_text("FROM scratch")
    container = {"engine": "cscs", "image": "${CE_IMAGES}/a.sqsh", "dockerfile": "Dockerfile"}
    options = ["-v ~/apt.sources:/etc/apt/a.sources:ro", "--label 'note=a `b`; c'"]
    spec = saved(slurm, slurm={"container": container | {"build_options": options}})
    status, output = slurm.run("rayform", "slurm", "build-image", spec)
    assert (status != 0, "CE_IMAGES: is not set" in output) == (True, True)

    images = slurm.home / "ce images"
    status, output = slurm.run("rayform", "slurm", "build-image", spec, environment={"CE_IMAGES": str(images)})
    assert status == 0, output
    words = slurm.run("unsquashfs", "-cat", images / "a.sqsh", "layers")[1].splitlines()
    assert {f"{slurm.home}/apt.sources:/etc/apt/a.sources:ro", "note=a `b`; c"} < set(words)

    good = (images / "a.sqsh").read_bytes()
    (slurm.home / "disk-is-full").touch()
    status, output = slurm.run("rayform", "slurm", "build-image", spec, environment={"CE_IMAGES": str(images)})
    assert (status, "enroot did not write a whole image" in output) == (1, True), output
    assert [path.read_bytes() for path in images.iterdir()] == [good]

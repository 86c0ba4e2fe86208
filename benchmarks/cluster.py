"""rayform against stock `ray up` and `ray down`, by turns, in the same network with the same roles and packages."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from string import Template
from typing import Any
from unittest import mock

import yaml

from benchmarks import chart
from benchmarks.measuring import Bench, Figures, output_of
from rayform.core.versions import launcher_ray_version
from rayform.spec.load import merge
from tests.rig.aws_cloud import tags
from tests.rig.hosts import LAUNCHER
from tests.rig.paths import DOWNLOADS
from tests.rig.project import Project, eventually

HERE = Path(__file__).parent
_HEAVY_MB, _INDEX_BYTES_PER_SECOND = 1000, 50e6
SPEC: dict[str, Any] = {
    "name": "bench",
    "aws": {"region": "us-west-2", "zones": ["us-west-2a"], "ssh_from": [f"{LAUNCHER}/32"]},
    "head": {"machine": "m6i.large"},
    "workers": {
        "main": {"machine": "m6i.large", "min": 3, "max": 3},
        "burst": {"machine": "m6i.large", "max": 1, "resources": {"burst": 1}},
    },
    "software": {"pip": ["pyarrow==21.0.0"]},
}


def compare(bench: Bench) -> Figures:
    bench.serve_downloads()
    folder = bench.folder("stack")
    project = Project(folder, folder / "state", "dev", bench.aws.environment).init(SPEC)
    _time_pulumi(bench, project)
    stack = Stack(bench, project, SPEC)
    stack.step("teardown", "delete")
    for _ in range(bench.runs):
        stack.run_baseline()
        stack.run_rayform()
    figures = bench.medians("launch_memory_mb", "pulumi_up_s", "pulumi_up_resources_s", "pulumi_no_change_s")
    figures |= bench.medians("package_change_s", *(f"phase_{name}_s" for name in chart.PHASES))
    figures["package_change_ratio"] = figures["package_change_s"] / figures["pulumi_up_s"]
    for name in ("ready", "scale_up", "submit", "teardown"):
        figures |= bench.against_baseline(name)
    return figures


def compare_heavy(bench: Bench) -> Figures:
    """Once, as each side has to install it twice."""
    bench.serve_downloads()
    names = [f"heavy{number}" for number in range(8)]
    for name in names:
        bench.mirror.publish(name, "1.0", megabytes=_HEAVY_MB // len(names))
    changes = {
        "name": "heavy",
        "workers": {"main": {"min": 0}},
        "software": {"pip": [*SPEC["software"]["pip"], *names]},
    }
    spec, folder = merge(SPEC, changes | {"aws": {"network": {"cidr": "10.44.0.0/16"}}}), bench.folder("heavy")
    project = Project(folder, folder / "state", "dev", bench.aws.environment).init(spec)
    with mock.patch.object(bench.mirror, "bytes_per_second", _INDEX_BYTES_PER_SECOND):
        project.up()
        stack = Stack(bench, project, spec)
        bench.record("heavy_scale_up_s", stack.scale_up())
        stack.step("teardown", "delete")
        stack.ray("up", "--yes")
        bench.record("heavy_scale_up_baseline_s", stack.scale_up())
        stack.ray("down", "--yes")
    return bench.against_baseline("heavy_scale_up")


def _time_pulumi(bench: Bench, project: Any) -> None:
    with bench.timing("pulumi_up_s"):
        with bench.timing("pulumi_up_resources_s"):
            up = project.start_up()
            # The launch step begins by writing its workspace.
            eventually(lambda: any(project.home.glob(".rayform/*/ray_cluster.yaml")) or up.poll() is not None, 900)
        output, _ = up.communicate()
    if up.returncode:
        raise SystemExit(output)
    for _ in range(bench.runs):
        with bench.timing("pulumi_no_change_s"):
            project.up("--expect-no-changes")
    packages = list(SPEC["software"]["pip"])
    for number in range(bench.runs):
        packages.append(f"small{number}")
        bench.mirror.publish(packages[-1], "1.0")
        project.configure(overrides={"software": {"pip": packages}})
        with bench.timing("package_change_s"):
            project.up()
    project.configure(overrides={})
    project.up()


class Stack:
    def __init__(self, bench: Bench, project: Any, spec: dict[str, Any]) -> None:
        self._bench, self._project, self._spec = bench, project, spec
        outputs = project.outputs()
        self._cluster = outputs["cluster_name"]
        state = json.loads(project.pulumi("stack", "export", "--show-secrets"), object_hook=_revealed)
        self._inputs = {each["urn"].split("::")[-1]: each.get("inputs") for each in state["deployment"]["resources"]}
        self._key = project.folder / "key.pem"
        self._key.touch(mode=0o600)
        self._key.write_text(outputs["ssh_private_key"])
        self._baseline = project.folder / "baseline.yaml"
        self._baseline.write_text(self._baseline_text(yaml.safe_load(outputs["ray_cluster_yaml"])))

    def _baseline_text(self, rendered: dict[str, Any]) -> str:
        head, worker = (rendered["available_node_types"][name]["node_config"] for name in ("head", "main"))
        return Template((HERE / "baseline.yaml").read_text()).safe_substitute(
            cluster=self._cluster,
            key_file=self._key,
            key_name=head["KeyName"],
            ami=head["ImageId"],
            subnet=head["SubnetIds"][0],
            security_group=head["SecurityGroupIds"][0],
            head_profile=head["IamInstanceProfile"]["Arn"],
            worker_profile=worker["IamInstanceProfile"]["Arn"],
            python=f"{self._bench.hosts.mounts[DOWNLOADS / 'python']}/bin/python",
            ray=launcher_ray_version(),
            minimum=self._spec["workers"]["main"]["min"],
            packages=" ".join(self._spec["software"]["pip"]),
        )

    def ray(self, command: str, *arguments: str) -> None:
        temp = self._project.home / "tmp"
        if command == "up":  # Ray keeps the config that it has resolved there.
            shutil.rmtree(temp, ignore_errors=True)
            temp.mkdir()
        program = Path(sys.prefix, "bin/ray")
        self._project.run(program, command, self._baseline, *arguments, TMPDIR=str(temp), RAY_USAGE_STATS_ENABLED="0")

    def run_baseline(self) -> None:
        with self._bench.timing("ready_baseline_s"):
            self.ray("up", "--yes")
            self._drive("ready")
        self._bench.record("scale_up_baseline_s", self.scale_up())
        self._time_again("submit_baseline_s", lambda: self.ray("exec", "ray job submit -- true"))
        with self._bench.timing("teardown_baseline_s"):
            self.ray("down", "--yes")
            eventually(lambda: not self._bench.aws.instances(self._cluster))

    def run_rayform(self) -> None:
        with self._bench.timing("ready_s"):
            started, said = time.monotonic(), self.step("up", "create")
            self._drive("ready")
        for name, seconds in chart.phases(started, said, time.monotonic()).items():
            self._bench.record(f"phase_{name}_s", seconds)
        self._bench.record("scale_up_s", self.scale_up())
        self._time_again("submit_s", lambda: self._project.rayform("submit", "--", "true"))
        with self._bench.timing("teardown_s"):
            self.step("teardown", "delete")
            eventually(lambda: not self._bench.aws.instances(self._cluster))

    def _time_again(self, key: str, command: Callable[[], object]) -> None:
        """The cluster is in use, so both sides have run the command before."""
        command()
        with self._bench.timing(key):
            command()

    def step(self, resource: str, action: str) -> list[tuple[float, str]]:
        """Runs a command resource's step from its saved inputs, as Pulumi does. Returns its lines with their times."""
        inputs = self._inputs[f"ray-{resource}"]
        process: Any = subprocess.Popen(
            ["sh", "-c", inputs[action]],
            cwd=self._project.folder,
            env=self._project.environment | inputs["environment"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        key = "launch_memory_mb" if resource == "up" else "teardown_memory_mb"
        with self._bench.peak_memory(key, process.pid), process:
            process.stdin.write(inputs["stdin"])
            process.stdin.close()
            said = [(time.monotonic(), line) for line in process.stdout]
        if process.returncode:
            raise SystemExit("".join(line for _, line in said))
        return said

    def scale_up(self) -> float:
        return float(self._drive("scale-up").split()[-1]) - self._bench.boot_delay

    def _drive(self, work: str) -> str:
        running = self._bench.aws.instances(self._cluster, ["running"])
        (head,) = [each for each in running if tags(each)["ray-node-type"] == "head"]
        options = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-i", str(self._key)]
        ssh = ["ssh", *options, f"ubuntu@{head.public_ip}", f"python - {work}"]
        return output_of(ssh, input=(HERE / "driver.py").read_text())


def _revealed(value: dict[str, Any]) -> Any:
    return json.loads(value["plaintext"], object_hook=_revealed) if "plaintext" in value else value

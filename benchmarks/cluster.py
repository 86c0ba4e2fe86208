"""rayform against stock `ray up` and `ray down`, by turns, in the same network with the same roles and packages."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template
from typing import Any

import yaml

from benchmarks.measuring import Bench, Figures, output_of
from rayform.core.versions import launcher_ray_version
from tests.rig.aws_cloud import tags
from tests.rig.hosts import LAUNCHER
from tests.rig.paths import DOWNLOADS
from tests.rig.project import Project, eventually

HERE = Path(__file__).parent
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
    stack = Stack(bench, project)
    stack.step("teardown", "delete")
    for _ in range(bench.runs):
        stack.run_baseline()
        stack.run_rayform()
    figures = bench.medians("launch_memory_mb", "pulumi_up_s", "pulumi_up_resources_s", "pulumi_no_change_s")
    figures |= bench.medians("package_change_s")
    figures["package_change_ratio"] = figures["package_change_s"] / figures["pulumi_up_s"]
    for name in ("ready", "scale_up", "teardown"):
        figures |= bench.against_baseline(name)
    return figures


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
    def __init__(self, bench: Bench, project: Any) -> None:
        self._bench, self._project = bench, project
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
        )

    def run_baseline(self) -> None:
        temp = self._project.home / "tmp"
        shutil.rmtree(temp, ignore_errors=True)
        temp.mkdir()

        def ray(command: str) -> None:
            program = Path(sys.prefix, "bin/ray")
            self._project.run(program, command, self._baseline, "--yes", TMPDIR=str(temp), RAY_USAGE_STATS_ENABLED="0")

        with self._bench.timing("ready_baseline_s"):
            ray("up")
            self._drive("ready")
        self._bench.record("scale_up_baseline_s", self._scale_up())
        with self._bench.timing("teardown_baseline_s"):
            ray("down")
            eventually(lambda: not self._bench.aws.instances(self._cluster))

    def run_rayform(self) -> None:
        with self._bench.timing("ready_s"):
            self.step("up", "create")
            self._drive("ready")
        self._bench.record("scale_up_s", self._scale_up())
        with self._bench.timing("teardown_s"):
            self.step("teardown", "delete")
            eventually(lambda: not self._bench.aws.instances(self._cluster))

    def step(self, resource: str, action: str) -> None:
        """Runs a command resource's step from its saved inputs, as Pulumi does."""
        inputs = self._inputs[f"ray-{resource}"]
        process = subprocess.Popen(
            ["sh", "-c", inputs[action]],
            cwd=self._project.folder,
            env=self._project.environment | inputs["environment"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        key = "launch_memory_mb" if resource == "up" else "teardown_memory_mb"
        with self._bench.peak_memory(key, process.pid):
            output, _ = process.communicate(inputs["stdin"])
        if process.returncode:
            raise SystemExit(output)

    def _scale_up(self) -> float:
        return float(self._drive("scale-up").split()[-1]) - self._bench.boot_delay

    def _drive(self, work: str) -> str:
        running = self._bench.aws.instances(self._cluster, ["running"])
        (head,) = [each for each in running if tags(each)["ray-node-type"] == "head"]
        options = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-i", str(self._key)]
        ssh = ["ssh", *options, f"ubuntu@{head.public_ip}", f"python - {work}"]
        return output_of(ssh, input=(HERE / "driver.py").read_text())


def _revealed(value: dict[str, Any]) -> Any:
    return json.loads(value["plaintext"], object_hook=_revealed) if "plaintext" in value else value

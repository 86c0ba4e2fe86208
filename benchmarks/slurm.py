"""From submission until a command has seen every node joined: rayform's job against one with fixed waits."""

import shutil
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import psutil
import yaml

from benchmarks.measuring import Bench, Figures
from tests.rig.project import eventually
from tests.rig.slurm import Slurm

SPEC = {"name": "bench", "slurm": {"nodes": 2, "cpus": 2, "memory_gb": 3, "time": "10m"}, "monitoring": False}
_COUNT_NODES = "import ray; ray.init(address='auto'); print('JOINED', sum(node['Alive'] for node in ray.nodes()))"


def compare(bench: Bench) -> Figures:
    with closing(Slurm(bench.hosts, bench.folder("shared"))) as slurm:
        (slurm.home / "spec.yaml").write_text(yaml.safe_dump(SPEC))
        shutil.copy(Path(__file__).with_name("fixed-waits.sh"), slurm.home)
        allocate = ["salloc", "--nodes=2", "--ntasks-per-node=1", "--cpus-per-task=2", "--mem=3G"]
        for _ in range(bench.runs):
            bench.record("slurm_join_baseline_s", _join_time(slurm, *allocate, "bash", "fixed-waits.sh"))
            bench.record("slurm_join_s", _join_time(slurm, "rayform", "slurm", "shell", "spec.yaml", "--"))
    return bench.against_baseline("slurm_join")


def _join_time(slurm: Any, *launcher: str) -> float:
    start, seen = time.monotonic(), []
    with slurm.start(*launcher, "python", "-uc", _COUNT_NODES) as process:
        for line in process.stdout:
            seen.append(line)
            if line.strip() == "JOINED 2":
                seconds = time.monotonic() - start
                try:
                    process.communicate(timeout=60)
                except subprocess.TimeoutExpired:  # Slurm's salloc can spin for ever after its job has ended.
                    for child in psutil.Process(process.pid).children(recursive=True):
                        child.kill()
                eventually(lambda: not slurm.jobs())
                return seconds
    raise SystemExit("".join(["not every node joined:\n", *seen]))

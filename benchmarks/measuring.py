"""The rig that the parts share, and their samples."""

import contextlib
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil

from tests.rig.aws_cloud import AwsCloud
from tests.rig.hosts import LAUNCHER, Hosts
from tests.rig.mirror import Mirror

Figures = dict[str, float]


@dataclass
class Bench:
    root: Path
    runs: int
    boot_delay: float
    samples: dict[str, list[float]] = field(default_factory=dict)

    def folder(self, name: str) -> Path:
        (self.root / name).mkdir()
        return self.root / name

    @cached_property
    def hosts(self) -> Any:
        hosts = Hosts(self.folder("hosts"))
        hosts.caching = {}  # Every node downloads, unpacks and compiles for itself.
        return hosts

    @cached_property
    def aws(self) -> Any:
        return AwsCloud(self.hosts, self.boot_delay)

    @cached_property
    def mirror(self) -> Any:
        return Mirror(self.folder("mirror"))

    def serve_downloads(self) -> None:
        """Gives the hosts their machine image and their packages, once for all parts."""
        if (self.root / "mirror").exists():
            return
        self.aws.publish_images("us-west-2")
        mirror = self.mirror
        for_pip = {"PIP_INDEX_URL": f"{mirror.url}/simple", "PIP_TRUSTED_HOST": LAUNCHER}
        self.hosts.environment |= mirror.environment | for_pip
        # moto's first answer takes it seconds, which would count against whoever asks first.
        self.aws.client("ec2").describe_instance_types()

    def record(self, key: str, value: float) -> None:
        self.samples.setdefault(key, []).append(round(value, 3))
        print(f"{key}: {value:.2f}", file=sys.stderr)

    @contextlib.contextmanager
    def timing(self, key: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.record(key, time.monotonic() - start)

    @contextlib.contextmanager
    def peak_memory(self, key: str, pid: int) -> Iterator[None]:
        """In MB, of a process and all below it. Pages that they share count once."""
        done, sizes = threading.Event(), [0]

        def watch() -> None:
            while not done.wait(0.25):
                with contextlib.suppress(psutil.Error):
                    top = psutil.Process(pid)
                    sizes.append(sum(each.memory_full_info().pss for each in [top, *top.children(recursive=True)]))

        threading.Thread(target=watch, daemon=True).start()
        yield
        done.set()
        self.record(key, max(sizes) / 1e6)

    def medians(self, *keys: str) -> Figures:
        return {key: statistics.median(self.samples[key]) for key in keys}

    def against_baseline(self, name: str) -> Figures:
        figures = self.medians(f"{name}_s", f"{name}_baseline_s")
        return figures | {f"{name}_ratio": figures[f"{name}_s"] / figures[f"{name}_baseline_s"]}

    def close(self) -> None:
        if "hosts" in vars(self):
            self.hosts.close()


def output_of(command: Sequence[str | Path], **options: Any) -> str:
    result = subprocess.run(command, capture_output=True, text=True, timeout=1200, **{"input": "", **options})
    if result.returncode:
        raise SystemExit(f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return str(result.stdout)

"""What the stacks of specs.yaml store, under Pulumi's mocks.

To record a new format, run `python -m tests.stored.record > tests/stored/format-N.json` at the commit that starts it.
"""

import asyncio
import contextlib
import importlib.metadata
import json
from pathlib import Path
from unittest import mock

import yaml

from tests.mocks import Cloud, revealed

HERE = Path(__file__).parent
SPECS = yaml.safe_load((HERE / "specs.yaml").read_text())
RAY = "2.61.0"
REPLAYED = ("aws", "gcp", "local", "slurm")
"""The stacks whose whole teardown inputs are kept."""


@contextlib.contextmanager
def _with_the_recorded_ray():
    """Ray's version is part of each digest, and a newer Ray in this checkout is not a change of format."""
    installed = importlib.metadata.PathDistribution.version.fget
    version = property(lambda package: RAY if package.name == "ray" else installed(package))
    with mock.patch.object(importlib.metadata.PathDistribution, "version", version):
        yield


def record(cloud, name):
    from rayform import RayCluster

    with contextlib.chdir(HERE), _with_the_recorded_ray():
        cloud.run(lambda: RayCluster("ray", SPECS[name]).outputs, config={"rayform:HF_TOKEN": "hf"})
    steps = {each.name: revealed(each.inputs) for each in cloud.resources.values()}
    teardown = steps["ray-teardown"]
    request = json.loads(teardown.get("stdin") or teardown["request"])
    is_job = "config" not in request
    return {
        "resources": sorted(cloud.urns()),
        "digests": json.loads(steps["ray-up"]["stdin"])
        if is_job
        else request["config"]["metadata"]["rayform"]["fingerprint"],
        "triggers": teardown.get("triggers") or teardown["home"],
    } | ({"teardown": teardown} if name in REPLAYED else {})


if __name__ == "__main__":
    asyncio.set_event_loop(asyncio.new_event_loop())
    print(json.dumps({name: record(Cloud(), name) for name in SPECS}, indent=1))

"""How the sweep's calls and time grow with the number of nodes."""

import os
import time
from unittest import mock

from benchmarks.measuring import Bench, Figures
from rayform.aws.fleet import Ec2Fleet
from rayform.launch.request import ClusterRef, Secrets
from rayform.launch.sweep import sweep
from tests.rig.aws_cloud import ACCOUNT

_COUNTS = (25, 250, 2500)
_PER_LAUNCH = 25


def growth(bench: Bench) -> Figures:
    """Once for each count: moto is slow to make thousands of instances."""
    place = {"region": "us-west-2", "account": ACCOUNT}
    with mock.patch.dict(os.environ, bench.aws.environment):
        for count in _COUNTS:
            cluster = f"sweep-{count}"
            for _ in range(count // _PER_LAUNCH):
                bench.aws.add_props(cluster, _PER_LAUNCH)
            request = ClusterRef(target="aws", place=place, config={"cluster_name": cluster, "auth": {}})
            fleet = Ec2Fleet(request, Secrets(auth_token=""))
            calls, cpu = len(bench.aws.calls), time.thread_time()
            with bench.timing(f"sweep_{count}_s"):
                sweep(fleet)
            bench.record(f"sweep_{count}_cpu_s", time.thread_time() - cpu)
            bench.record(f"sweep_{count}_calls", len(bench.aws.calls) - calls)
            if bench.aws.instances(cluster):
                raise SystemExit(f"the sweep left nodes of {cluster}")
    return bench.medians(*(f"sweep_{count}_{what}" for count in _COUNTS for what in ("calls", "s", "cpu_s")))

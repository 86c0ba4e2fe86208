"""How the time that the GCP node provider takes grows with the number of nodes."""

import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

from benchmarks.measuring import Bench, Figures
from rayform.gcp.provider import GcpNodeProvider
from tests.rig.gcp_cloud import GcpCloud
from tests.rig.gcp_props import PROVIDER, as_the_autoscaler_has_it
from tests.rig.serving import Https

_COUNTS = (10, 100)
_OPERATION_SECONDS = 5
_SET_UP_STATES = ("waiting-for-ssh", "syncing-files", "setting-up", "up-to-date")
"""Ray labels each node with these in turn, from a thread of that node's own."""


def growth(bench: Bench) -> Figures:
    cloud = GcpCloud(bench.hosts, Https(bench.hosts))
    cloud.operation_seconds = _OPERATION_SECONDS
    logging.getLogger("ray").setLevel(logging.WARNING)
    with mock.patch.dict(os.environ, cloud.environment):
        for _ in range(bench.runs):
            for count in _COUNTS:
                provider = GcpNodeProvider(PROVIDER, "bench")
                with bench.timing(f"gcp_{count}_s"):
                    _create_label_and_delete(cloud, provider, count)
    figures = bench.medians(*(f"gcp_{count}_s" for count in _COUNTS))
    return figures | {"gcp_100_vs_10_ratio": figures["gcp_100_s"] / figures["gcp_10_s"]}


def _create_label_and_delete(cloud: Any, provider: GcpNodeProvider, count: int) -> None:
    autoscaler = as_the_autoscaler_has_it(provider)

    def until(condition: Callable[[], bool]) -> None:
        while not condition():
            if errors := autoscaler.poll_errors():
                raise SystemExit(f"the provider failed: {errors[0].__cause__}")
            time.sleep(0.25)

    def set_up(node: str) -> None:
        for state in _SET_UP_STATES:
            provider.set_node_tags(node, {"ray-node-status": state})

    autoscaler.launch({"worker": count}, "launch")
    until(lambda: sum(node.is_running for node in autoscaler.get_non_terminated().values()) == count)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(set_up, autoscaler.get_non_terminated()))
    autoscaler.terminate(provider.non_terminated_nodes({"ray-node-status": _SET_UP_STATES[-1]}), "terminate")
    until(lambda: not cloud.instances())

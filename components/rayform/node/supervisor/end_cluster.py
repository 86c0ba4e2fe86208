"""Removes the workers and then the head. The agent runs it when the spec's `shutdown` says so."""

import json
import time

from .. import paths
from ..ray_adapter import providers
from . import autoscaler


def main() -> None:
    autoscaler.stop()
    provider = providers.for_config(json.loads(paths.ray_config().read_text()))
    # Twice, as a listing may not yet show the autoscaler's last launch.
    for _ in range(2):
        while workers := provider.non_terminated_nodes({"ray-node-type": "worker"}):
            provider.terminate_nodes(workers)
            time.sleep(1)
        time.sleep(2)
    provider.terminate_nodes(provider.non_terminated_nodes({"ray-node-type": "head"}))

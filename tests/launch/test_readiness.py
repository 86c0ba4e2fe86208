import time

import pytest

from rayform.core.errors import LaunchError
from rayform.launch.readiness import wait_until_usable
from tests.launch.fakes import FakeFleet, node, request_of


def test_a_removed_node_that_ray_still_lists_does_not_count():
    fleet = FakeFleet(node("h", "head"))
    nodes = [{"id": kind, "instance": kind, "node_type": kind, "ip": ""} for kind in ("head", "cpu")]
    running = dict.fromkeys(("ray_running", "autoscaler_running", "autoscaler_reported"), True)
    fleet.status = request_of(workers={"cpu": {"min": 1}}).outline.model_dump() | running | {"nodes": nodes}
    assert wait_until_usable(fleet, time.monotonic()).usable
    with pytest.raises(LaunchError, match="workers alive: cpu 0/1"):
        wait_until_usable(fleet, time.monotonic(), removed={"cpu"})

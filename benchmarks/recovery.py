"""For how long a cluster is held up when a worker vanishes, and when the head reboots."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.measuring import Bench, Figures
from tests.rig.aws_cloud import tags
from tests.rig.project import Project, eventually

SPEC = {
    "name": "recovery",
    "aws": {"region": "us-west-2", "zones": ["us-west-2a"], "network": {"cidr": "10.43.0.0/16"}},
    "head": {"machine": "m6i.large"},
    "workers": {"main": {"machine": "m6i.large", "min": 2, "max": 2}},
}
# Its first try never ends. The second finds the other worker free, so no machine has to boot.
DRIVER = """
    import time
    def task(first):
        if ray.get_runtime_context().get_node_id() == first:
            os.system("touch /tmp/running; sleep 3600")
        return time.time()
    first = ray.get(on_group("main", lambda: ray.get_runtime_context().get_node_id()))
    there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(first, soft=True)
    result = ray.get(ray.remote(task).options(scheduling_strategy=there).remote(first))
"""


def stalls(bench: Bench) -> Figures:
    """Once, as it mostly waits for Ray's fixed time limits."""
    bench.serve_downloads()
    folder = bench.folder("recovery")
    environment = bench.aws.environment | {"RIG_HOSTS": str(bench.hosts.folder)}
    project = Project(folder, folder / "state", "dev", environment).init(SPEC)
    project.up()
    cluster = project.outputs()["cluster_name"]
    (head,) = [each.id for each in bench.aws.instances(cluster) if tags(each)["ray-node-type"] == "head"]
    bench.record("lost_worker_seconds", _lose_a_worker(bench, project, cluster))
    _wait_until_whole(project)
    bench.hosts.reboot(head)
    with bench.timing("head_reboot_seconds"):
        eventually(lambda: bench.hosts.run(head, "pgrep -f '^[^ ]*python .*autoscaler/v2/monitor.py'"), 600)
    with bench.timing("workers_rejoin_seconds"):
        _wait_until_whole(project)
    project.destroy()
    return bench.medians("lost_worker_seconds", "head_reboot_seconds", "workers_rejoin_seconds")


def _lose_a_worker(bench: Bench, project: Any, cluster: str) -> float:
    def busy() -> list[str]:
        return [each.id for each in bench.aws.instances(cluster) if bench.hosts.run(each.id, "ls /tmp/running")]

    with ThreadPoolExecutor() as pool:
        second_try = pool.submit(project.python_on_head, DRIVER)
        (worker,) = eventually(busy)
        bench.hosts.unplug(worker)
        vanished = time.time()
        bench.aws.client("ec2").terminate_instances(InstanceIds=[worker])
        return float(second_try.result()) - vanished


def _wait_until_whole(project: Any) -> None:
    def is_whole() -> bool:
        time.sleep(2)  # Each look costs CPU time that the nodes need.
        return bool(project.status()["healthy"])

    eventually(is_whole, 600)

"""Runs on the head of either cluster."""

import sys
import time

import ray


def library_version() -> str:
    import pyarrow

    return str(pyarrow.__version__)


def run_on_every_node(count: int) -> None:
    while len(nodes := [node["NodeID"] for node in ray.nodes() if node["Alive"]]) < count:
        time.sleep(0.1)
    task = ray.remote(library_version)
    ray.get([task.options(num_cpus=0, label_selector={"ray.io/node-id": node}).remote() for node in nodes])


def time_scale_up() -> float:
    start = time.monotonic()
    ray.get(ray.remote(library_version).options(resources={"burst": 1}).remote())
    return time.monotonic() - start


ray.init(address="auto", log_to_driver=False)
if sys.argv[1] == "ready":
    run_on_every_node(4)
else:
    print(time_scale_up())

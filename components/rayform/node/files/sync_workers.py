"""On the head: gives running workers the files that the head now has. Autoscaler v2 sends them only once."""

import json

import ray

from .. import atomic, paths
from ..ray_adapter.state import Ray
from . import place


def main() -> None:
    sent, synced = place.SENT.expanduser(), paths.state("workers-have.json")
    index = json.loads((sent / "index.json").read_text())
    if synced.exists() and json.dumps(index) == synced.read_text():
        return
    # Until this has finished, some workers may have either version.
    atomic.write_text(synced, "null")
    cluster = Ray()
    # A worker has the code of the release that set it up, and not on Ray's path.
    ray.cloudpickle.register_pickle_by_value(place)
    ray.init(address="auto", namespace="_rayform", log_to_driver=False, logging_level="ERROR")
    archives = ray.put({entry["archive"]: (sent / entry["archive"]).read_bytes() for entry in index})
    on_node = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    tasks = {
        node.id: ray.remote(place.place_from_memory)
        .options(num_cpus=0, scheduling_strategy=on_node(node.id, soft=False))
        .remote(index, archives)
        for node in cluster.state().nodes
        if node.node_type != "head"
    }
    for node_id, task in tasks.items():
        try:
            ray.get(task)
        except ray.exceptions.RayError:
            if any(node.id == node_id for node in cluster.state().nodes):
                raise
    atomic.write_text(synced, json.dumps(index))

"""On the head: gives running workers the files that the head now has. Autoscaler v2 sends them only once."""

import io
import json
from pathlib import Path
from typing import Any

import place_files
import ray
import ray_state

_SYNCED = Path("~/.rayform/workers-have.json").expanduser()


def _place(index: list[dict[str, Any]], archives: dict[str, bytes]) -> None:
    place_files.place(index, lambda name: io.BytesIO(archives[name]))


def sync() -> None:
    sent = place_files.SENT.expanduser()
    index = json.loads((sent / "index.json").read_text())
    if _SYNCED.exists() and index == json.loads(_SYNCED.read_text()):
        return
    # Until this has finished, some workers may have either version.
    _SYNCED.write_text("null")
    gcs = ray_state.connect()
    ray.cloudpickle.register_pickle_by_value(place_files)
    ray.init(address="auto", namespace="_rayform", log_to_driver=False, logging_level="ERROR")
    archives = ray.put({entry["archive"]: (sent / entry["archive"]).read_bytes() for entry in index})
    on_node = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    tasks = {
        node["id"]: ray.remote(_place)
        .options(num_cpus=0, scheduling_strategy=on_node(node["id"], soft=False))
        .remote(index, archives)
        for node in ray_state.cluster(gcs)["nodes"]
        if node["node_type"] != "head"
    }
    for node, task in tasks.items():
        try:
            ray.get(task)
        except ray.exceptions.RayError:
            if any(each["id"] == node for each in ray_state.cluster(gcs)["nodes"]):
                raise
    _SYNCED.write_text(json.dumps(index))


if __name__ == "__main__":
    sync()

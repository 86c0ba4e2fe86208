"""On a worker: exits with 0 if it is a live member of the head's cluster."""

import os
import sys

import ray_state

if __name__ == "__main__":
    nodes = ray_state.cluster(ray_state.connect(os.environ["RAY_HEAD_IP"]))["nodes"]
    sys.exit(all(node["instance"] != os.environ["RAY_CLOUD_INSTANCE_ID"] for node in nodes))

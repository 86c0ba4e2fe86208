"""On a worker: exits with 0 if it is a live member of the head's cluster."""

import os
import sys

from ..ray_adapter.state import Ray


def main() -> None:
    nodes = Ray(os.environ["RAY_HEAD_IP"]).state().nodes
    sys.exit(all(node.instance != os.environ["RAY_CLOUD_INSTANCE_ID"] for node in nodes))

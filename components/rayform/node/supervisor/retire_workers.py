"""`retire_workers.py`, with machines' ids on standard input: takes them out of Ray before they are terminated."""

import sys

from ..ray_adapter.state import Ray


def main() -> None:
    machines, ray = set(sys.stdin.read().split()), Ray()
    state = ray.state()
    ray.shut_down({node.id for node in state.nodes + state.draining if node.instance in machines})

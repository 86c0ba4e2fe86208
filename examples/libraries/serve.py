"""Deploys two Ray Serve replicas, sends them one request from the head, and removes them.

rayform submit --working-dir examples/libraries -- python serve.py
"""

from typing import Any

import requests
from ray import serve


class Counter:
    async def __call__(self, request: Any) -> dict[str, int]:
        return {"words": len((await request.body()).split())}


if __name__ == "__main__":
    serve.run(serve.deployment(Counter, num_replicas=2, max_replicas_per_node=1).bind())
    print("Answer:", requests.post("http://127.0.0.1:8000", data="to be or not to be", timeout=60).json())
    serve.shutdown()

"""`ray start`, one node at a time.

The nodes share Ray's session folder, where each takes the first socket name that is not there yet. Two that start
together take the same one, and both die.
"""

import fcntl
import os
from pathlib import Path

from ray.scripts.scripts import main

from rayform.node.ray_adapter.local_node import keep_runtime_envs_apart

if __name__ == "__main__":
    keep_runtime_envs_apart(Path.home().name)
    with Path(os.environ["RAY_TMPDIR"], "start.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        main()

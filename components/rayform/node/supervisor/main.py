"""`supervisor.py run` is the agent's command. `supervisor.py start` follows the head's `ray start`."""

import os
import sys

from . import autoscaler, head, recovery, worker
from .process import AgentLink


def main() -> None:
    if sys.argv[1] == "start":
        recovery.note_start()
        autoscaler.start()
    else:
        (head if os.environ["RAYFORM_GROUP"] == "head" else worker).supervise(AgentLink())

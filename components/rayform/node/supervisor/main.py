"""`supervisor.py run` is the agent's command. `supervisor.py start` follows the head's `ray start`."""

import os
import sys

from . import autoscaler, recovery


def main() -> None:
    if sys.argv[1] == "start":
        recovery.note_start()
        autoscaler.start()
    else:
        _supervise()


def _supervise() -> None:
    """Importing Ray takes a second, which neither `start` nor a worker that asks for packages should wait for."""
    from . import package_server
    from .process import AgentLink

    agent, server = AgentLink(), package_server.start()
    if os.environ["RAYFORM_GROUP"] == "head":
        from . import head

        head.supervise(agent, server)
    else:
        from . import worker

        worker.supervise(agent)

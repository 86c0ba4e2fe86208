"""Where things are on a VM or a local node, and which ports Ray and the monitoring use by default."""

import os
from pathlib import Path

SENT_FOLDER = "~/.rayform-node"
"""What the launcher sent."""
ENVIRONMENT = "~/.rayform/env.sh"
"""Sourcing it gives Ray's environment."""
SHELL_VARIABLE = "RAYFORM_SHELL"
"""Set in what a user runs on the head with `rayform ssh`."""
UPDATE_VARIABLE = "RAYFORM_UPDATE"
"""Tells a set-up only to prepare. It is `live`, or `restart` if the node's Ray will be restarted."""
PHASE = "RAYFORM-PHASE "
"""Begins a line of a script's output that the launcher shows to the user at once."""
CONTAINER = "ray"
NEXT_CONTAINER = "ray-next"
"""An update sets this container up beside the one that it will replace."""
FILES_BEFORE = "files-before-update"
"""In the sent folder during an update, so that one which fails can put the old files back."""
TROUBLES = "troubles.json"
"""The supervisor's record of why groups are not growing."""
USUAL_PORTS = {"dashboard": 8265, "Prometheus": 9090, "Grafana": 3000}


def state(name: str = "") -> Path:
    """A file in the folder where the node keeps its own records."""
    return Path("~/.rayform", name).expanduser()


def touched(name: str) -> float:
    """When one of those files last changed, or zero if it is not there."""
    try:
        return state(name).stat().st_mtime
    except FileNotFoundError:
        return 0


def sent(name: str) -> Path:
    return Path(SENT_FOLDER, name).expanduser()


def entry_point(name: str) -> Path:
    return sent(f"{name}.py")


def ray_config() -> Path:
    """The head's copy of the cluster config. Ray writes it as JSON."""
    return Path("~/ray_bootstrap_config.yaml").expanduser()


def ray_logs() -> Path:
    return Path(os.environ.get("RAY_TMPDIR", "/tmp"), "ray/session_latest/logs")

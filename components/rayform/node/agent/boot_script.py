"""The script that a new machine runs at boot, so that it ends itself even if nobody ever sets it up.

It installs the agent's service with a simple watch in the agent's place. The set-up later puts the agent there.
"""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

_FILES = Path(__file__).with_name("files")


def text(cloud: str, image: str = "") -> str:
    """With an `image`, the machine also starts to pull that."""
    script = ["#!/bin/sh", "set -e", "mkdir -p /opt/rayform/watch", "cd /opt/rayform/watch"]
    names = ["end-node.sh", "orphan-watch.sh", "rayform-agent.service", "start-watch.sh"]
    for name in names + ["pull-image.sh"] * bool(image):
        script.append(f"cat >{name}.draft <<'END'\n{(_FILES / name).read_text()}END\nmv {name}.draft {name}")
    if image:  # In the background, as the set-up waits for this script's end.
        script.append(f"setsid sh pull-image.sh {shlex.quote(image)} </dev/null >pull-image.log 2>&1 &")
    return "\n".join([*script, f"exec sh start-watch.sh {cloud}\n"])


def for_ec2(node_config: dict[str, Any], image: str = "") -> dict[str, Any]:
    """Returns what to lay over the node_config. That is nothing if another script has the place."""
    # Ray copies the launch template into the node_config, and Terraform's provider gives each an empty UserData.
    return {} if node_config.get("UserData") else {"UserData": text("aws", image)}


def for_compute_engine(node_config: dict[str, Any], image: str = "") -> dict[str, Any]:
    """As `for_ec2`."""
    metadata = node_config.get("metadata", {})
    items = metadata.get("items", [])
    if any(item["key"].startswith("startup-script") for item in items):
        return {}
    return {"metadata": {**metadata, "items": [*items, {"key": "startup-script", "value": text("gcp", image)}]}}

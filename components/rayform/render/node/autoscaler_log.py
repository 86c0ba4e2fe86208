"""Follows the autoscaler's logs, the only place where Ray puts the reason for a failed launch or set-up."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

LOGS = Path(os.environ.get("RAY_TMPDIR", "/tmp"), "ray/session_latest/logs")

REFUSED = re.compile(r"Failed to launch \d+ nodes of type (?P<node_type>\S+): (?P<reason>.*)")
FAILED = re.compile(
    r"->RAY_INSTALL_FAILED \(id=\S+, type=(?P<node_type>\S+), cloud_instance_id=(?P<instance>\S*), "
    r".*?\): (?P<reason>.*)"
)
NODES_OWN_REASON = re.compile(r"^RAYFORM-FAILURE (?P<group>\S+) (?P<reason>.*)")


class Follower:
    def __init__(self, name: str) -> None:
        self._path = LOGS / name
        self._position = self._path.stat().st_size if self._path.exists() else 0

    def new_lines(self) -> Iterator[str]:
        if not self._path.exists():
            return
        if self._path.stat().st_size < self._position:  # rotated
            self._position = 0
        with self._path.open("rb") as file:
            file.seek(self._position)
            for line in file:
                if line.endswith(b"\n"):
                    self._position += len(line)
                    yield line.decode(errors="replace").strip()

"""The sign that the cluster is ending. Once it is there the end goes ahead, also after a reboot."""

from __future__ import annotations

import contextlib

from .. import atomic, paths
from ..history import Life

_FILE = "ending.json"
_in_memory: list[Life] = []


def begin(life: Life) -> Life:
    """Returns the first reason that was given."""
    if not (earlier := under_way()):
        _in_memory.append(life)
        with contextlib.suppress(OSError):  # A full disk must not keep the cluster.
            atomic.write_text(paths.state(_FILE), life.model_dump_json())
    return earlier or life


def under_way() -> Life | None:
    file = paths.state(_FILE)
    return Life.model_validate_json(file.read_bytes()) if file.exists() else next(iter(_in_memory), None)

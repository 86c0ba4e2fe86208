"""Tells a step that removes nodes whether it is part of `pulumi up`, and what that update allows.

Pulumi runs a delete in the same way for a destroy and for an update, and with the inputs of the old spec. So the step
looks at the `pulumi` process above it, and at a note that an earlier step of the same update has left.
"""

import contextlib
import os
import tempfile
import time
from pathlib import Path

import psutil
from pydantic import BaseModel

from rayform.core.names import digest
from rayform.node import atomic

_UPDATES = {"up", "update", "watch"}
_OTHER_COMMANDS = {"destroy", "down", "dn", "preview", "pre", "refresh"}
_PREFIX = "rayform-update-"
_KEEP_SECONDS = 30 * 24 * 3600


class UpdateNote(BaseModel):
    when_busy: str
    timeout: int
    was_idle: bool = False
    """Whether the old cluster had no work when this update began."""


def is_update() -> bool:
    return _updating_engine() is not None


def leave_note(component: str, note: UpdateNote) -> None:
    # Notes go by age. One whose `pulumi` cannot be seen from here may belong to an update in another container.
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(FileNotFoundError):
            if _is_ours(path) and time.time() - path.lstat().st_mtime > _KEEP_SECONDS:
                path.unlink()
    if engine := _updating_engine():
        atomic.write_text(_note_path(engine, component), note.model_dump_json())


def read_note(component: str) -> UpdateNote | None:
    """There is none if the update has removed the cluster from the program."""
    with contextlib.suppress(FileNotFoundError):
        if (engine := _updating_engine()) and _is_ours(path := _note_path(engine, component)):
            return UpdateNote.model_validate_json(path.read_text())
    return None


def _note_path(engine: psutil.Process, component: str) -> Path:
    """Pids repeat, over time and between containers that share a temp folder."""
    started, namespace = engine.create_time(), ""
    if psutil.LINUX:  # There the start moves when the clock is set, and its distance from the boot does not.
        started, namespace = round(started - psutil.boot_time(), 2), str(Path("/proc/self/ns/pid").readlink())
    return Path(tempfile.gettempdir(), _PREFIX + digest([namespace, engine.pid, started, component]))


def _is_ours(path: Path) -> bool:
    return path.lstat().st_uid == os.getuid()


def _updating_engine() -> psutil.Process | None:
    for process in psutil.Process().parents():
        with contextlib.suppress(psutil.Error):
            if process.name() == "pulumi":
                commands = (word for word in process.cmdline()[1:] if word in _UPDATES | _OTHER_COMMANDS)
                return process if next(commands, None) in _UPDATES else None
    return None

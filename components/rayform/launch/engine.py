"""Tells a step that removes nodes whether it is part of `pulumi up`, and what that update allows.

Pulumi runs a delete in the same way for a destroy and for an update, and with the inputs of the old spec. So the step
looks at the `pulumi` process above it, and at a note that an earlier step of the same update has left.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil
from pydantic import BaseModel

from rayform.core.names import digest
from rayform.node import atomic

_UPDATES = {"up", "update", "watch"}
_OTHER_COMMANDS = {"destroy", "down", "dn", "preview", "pre", "refresh"}
_PREFIX = "rayform-update-"


class UpdateNote(BaseModel):
    when_busy: str
    timeout: int
    was_idle: bool = False
    """Whether the old cluster had no work when this update began."""


def is_update() -> bool:
    return _updating_engine() is not None


def leave_note(component: str, note: UpdateNote) -> None:
    for path in _own_notes():
        if not psutil.pid_exists(int(path.name.split("-")[2])):
            path.unlink(missing_ok=True)
    if engine := _updating_engine():
        atomic.write_text(Path(tempfile.gettempdir(), _name(engine, component)), note.model_dump_json())


def read_note(component: str) -> UpdateNote | None:
    """There is none if the update has removed the cluster from the program."""
    engine = _updating_engine()
    found = [path for path in _own_notes() if engine and path.name == _name(engine, component)]
    return UpdateNote.model_validate_json(found[0].read_text()) if found else None


def _name(engine: psutil.Process, component: str) -> str:
    return f"{_PREFIX}{engine.pid}-{digest([engine.cmdline(), component])}"


def _own_notes() -> Iterator[Path]:
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}[0-9]*-*"):
        with contextlib.suppress(FileNotFoundError):
            if path.lstat().st_uid == os.getuid():
                yield path


def _updating_engine() -> psutil.Process | None:
    for process in psutil.Process().parents():
        with contextlib.suppress(psutil.Error):
            if process.name() == "pulumi":
                commands = (word for word in process.cmdline()[1:] if word in _UPDATES | _OTHER_COMMANDS)
                return process if next(commands, None) in _UPDATES else None
    return None

"""Writes files so that a full disk or a reboot leaves the old content or the new, and never half of one."""

from __future__ import annotations

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from . import paths


@contextlib.contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """Where a file is written before it gets its name. Nodes and containers share folders, so a pid would not do."""
    draft = folder / f".rayform-{uuid.uuid4().hex}"
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Only the owner can read the file, as some hold secrets."""
    with draft_in(path.parent) as draft:
        draft.touch(mode=0o600)
        give_to_the_folders_owner(draft)
        draft.write_text(text, errors="surrogateescape")
        draft.replace(path)


def give_to_the_folders_owner(path: Path) -> None:
    """`ray up` fails on a file of root's in its mounts, which is what a container's root would leave there."""
    if os.geteuid() == 0 and paths.sent("") in path.parents:
        os.chown(path, path.parent.stat().st_uid, -1)

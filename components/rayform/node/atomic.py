"""Writes files so that a full disk or a reboot leaves the old content or the new, and never half of one."""

import os
from pathlib import Path

from . import paths


def write_text(path: Path, text: str) -> None:
    """Only the owner can read the file, as some hold secrets."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(mode=0o600)
        give_to_the_folders_owner(draft)
        draft.write_text(text, errors="surrogateescape")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def give_to_the_folders_owner(path: Path) -> None:
    """`ray up` fails on a file of root's in its mounts, which is what a container's root would leave there."""
    if os.geteuid() == 0 and paths.sent("") in path.parents:
        os.chown(path, path.parent.stat().st_uid, -1)

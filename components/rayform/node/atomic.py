"""Writes files so that a full disk or a reboot leaves the old content or the new, and never half of one."""

import os
from pathlib import Path


def write_text(path: Path, text: str) -> None:
    """Only the owner can read the file, as some hold secrets."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(mode=0o600)
        draft.write_text(text, errors="surrogateescape")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

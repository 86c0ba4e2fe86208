"""Unpacks the spec's `files`. It removes what it placed earlier and is no longer sent, and nothing else.

This module is also sent to workers inside a Ray task, so it imports only the standard library.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypedDict

SENT = Path("~/.rayform-node/files")


class Entry(TypedDict):
    """The part of `messages.SyncedFiles` that is read here."""

    target: str
    archive: str


class Placed(TypedDict):
    index: list[Entry]
    paths: list[str]


def _record() -> Path:
    return Path("~/.rayform/files.json").expanduser()


def placed() -> Placed:
    record: Placed = json.loads(_record().read_text()) if _record().exists() else {"index": [], "paths": []}
    return record


def place(index: list[Entry], open_archive: Callable[[str], IO[bytes]]) -> None:
    before = placed()
    if before["index"] == index:
        return
    with contextlib.ExitStack() as stack:
        members: dict[Path, tuple[tarfile.TarFile, tarfile.TarInfo]] = {}
        for entry in index:
            archive = stack.enter_context(open_archive(entry["archive"]))
            tar = stack.enter_context(tarfile.open(fileobj=archive))
            members |= {Path(entry["target"]).expanduser() / member.name: (tar, member) for member in tar}
        # First, since a folder may have become a file.
        for path in map(Path, set(before["paths"]) - set(map(str, members))):
            _remove(path)
        for entry in index:
            if (target := Path(entry["target"]).expanduser()) not in members:
                _own_folder(target)
        for path, (tar, member) in members.items():
            _write(path, tar, member)
    _record().write_text(json.dumps({"index": index, "paths": list(map(str, members))}))


def place_from_memory(index: list[Entry], archives: dict[str, bytes]) -> None:
    place(index, lambda name: io.BytesIO(archives[name]))


def _own_folder(folder: Path) -> None:
    """A place such as /opt/app is made for the user who runs Ray. One that exists keeps its owner."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except PermissionError:
        subprocess.run(["sudo", "-n", "install", "-d", "-o", str(os.getuid()), folder], check=True)


def _write(path: Path, tar: tarfile.TarFile, member: tarfile.TarInfo) -> None:
    """Writes by rename, so that a running job never reads half a file."""
    _own_folder(path.parent)
    writable = os.access(path.parent, os.W_OK)
    draft = (path.parent if writable else _record().parent) / f".rayform-{os.getpid()}"
    if member.issym():
        draft.symlink_to(member.linkname)
    elif content := tar.extractfile(member):
        with draft.open("wb") as file:
            shutil.copyfileobj(content, file)
        draft.chmod(member.mode)
    if writable:
        draft.replace(path)
    else:
        subprocess.run(["sudo", "-n", "mv", "-fT", draft, path], check=True)


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        subprocess.run(["sudo", "-n", "rm", path], check=True)
    with contextlib.suppress(OSError):
        os.removedirs(path.parent)


def main() -> None:
    sent = SENT.expanduser()
    place(json.loads((sent / "index.json").read_text()), lambda name: (sent / name).open("rb"))

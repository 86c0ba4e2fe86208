"""Unpacks the spec's `files`. It removes what it placed earlier and is no longer sent, and nothing else."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypedDict

from .. import atomic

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
            members.update({Path(entry["target"]).expanduser() / member.name: (tar, member) for member in tar})
        gone = set(map(Path, before["paths"])) - members.keys()
        # A file that has become a folder, or the reverse, is in the way. All else goes last, so no folder is remade.
        folders = {folder for path in members for folder in path.parents}
        in_the_way = {path for path in gone if path in folders or not members.keys().isdisjoint(path.parents)}
        _remove(in_the_way, keep=folders)
        for entry in index:
            if (target := Path(entry["target"]).expanduser()) not in members:
                _own_folder(target)
        for path, (tar, member) in members.items():
            _write(path, tar, member)
    above = {folder for entry in before["index"] for folder in Path(entry["target"]).expanduser().parents}
    _remove(gone - in_the_way, keep=folders | above)
    with atomic.draft_in(_record().parent) as draft:
        draft.write_text(json.dumps({"index": index, "paths": list(map(str, members))}))
        draft.replace(_record())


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
    with atomic.draft_in(path.parent if writable else _record().parent) as draft:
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


def _remove(files: set[Path], keep: set[Path]) -> None:
    """Removes the files, and the folders that this leaves empty, up to those to keep."""
    for path in files:
        try:
            # After an attempt that was cut short, it may already be what replaces it.
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                path.unlink()
        except PermissionError:
            subprocess.run(["sudo", "-n", "rm", path], check=True)
        with contextlib.suppress(OSError):
            for folder in itertools.takewhile(lambda folder: folder not in keep, path.parents):
                folder.rmdir()


def main() -> None:
    sent = SENT.expanduser()
    place(json.loads((sent / "index.json").read_text()), lambda name: (sent / name).open("rb"))

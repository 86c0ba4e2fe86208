"""Copies installed packages from a node that has them, with the bytecode that it has compiled.

That is much quicker than downloading, unpacking and compiling them on each new worker. It is only a head start: uv runs
afterwards as always, and installs whatever is missing. A request and its answer are one line of JSON each, and a tar
archive follows the answer.
"""

from __future__ import annotations

import csv
import hmac
import json
import os
import random
import re
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import atomic
from . import venvs
from .packages import name_of

PORT = 6377
TAR = ("tar", "--blocking-factor=256", "--file=-")
_PIN = re.compile(r"([\w.-]+)==([^\s;]+)")
_SILENT_FOR = 30
_WAIT_FOR_A_TURN, _BYTES_WORTH_A_SECOND = 15, 100e6
"""While all nodes are busy, a worker waits for so many seconds, or for as long as a quick index would take."""
_PEERS_TO_TRY = 8
_DOWNLOADED = "rayform-downloaded.txt"
"""In a venv: the pins that are known to have come as wheels, whatever their tag says."""


class BrokenCopyError(Exception):
    """The venv holds part of a package."""


def password() -> str:
    """It follows from the cluster's token, and does not give that away."""
    return hmac.new(Path("~/.ray/auth_token").expanduser().read_bytes().strip(), b"packages", "sha256").hexdigest()


def hand_to_tar(connection: socket.socket) -> int:
    """tar cannot use Python's time limits, so the kernel keeps them."""
    connection.settimeout(None)
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        connection.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", _SILENT_FOR, 0))
    return connection.fileno()


def fetch(venv: Path, origin: str, pins: list[str], head: str, group: str) -> None:
    """`origin` is a digest of all but its version that decides which build of a package a node gets."""
    missing = {f"{name_of(found[1])}=={found[2]}" for found in map(_PIN.match, pins) if found}
    start, patience, done = time.monotonic(), _WAIT_FOR_A_TURN, set()
    while missing and time.monotonic() < start + patience:
        answer = _ask(head, {"group": group}, venv)
        peers = random.sample(answer.get("peers", []), len(answer.get("peers", [])))[:_PEERS_TO_TRY]
        if not answer or not (sources := [each for each in (*peers, head) if each not in done]):
            return
        for source in sources:
            answer = _ask(source, {"origin": origin, "wanted": sorted(missing)}, venv) if missing else {}
            missing -= set(answer.get("packages", []))
            patience = max(patience, answer.get("size", 0) / _BYTES_WORTH_A_SECOND)
            if not answer.get("is_busy"):
                done.add(source)
        time.sleep(0.3 * bool(missing and not done.issuperset(sources)))


def _ask(address: str, request: dict[str, Any], venv: Path) -> dict[str, Any]:
    """The answer is empty if the node gives none."""
    try:
        connection = socket.create_connection((address, PORT), timeout=2)
    except OSError:
        return {}
    with connection:
        try:
            connection.settimeout(_SILENT_FOR)
            connection.sendall(json.dumps({"password": password(), **request}).encode() + b"\n")
            answer: dict[str, Any] = json.loads(connection.makefile("rb", buffering=0).readline())
        except (OSError, ValueError):
            return {}
        if answer.get("files"):
            _unpack(connection, answer["files"], venv)
            venvs.move_scripts(Path(answer["venv"]), venv)
            _note(venv, answer["packages"])
            print(f"Copied {len(answer['packages'])} packages from {address}")
    return answer


def _unpack(connection: socket.socket, count: int, venv: Path) -> None:
    try:
        options = ["--extract", "--verbose", "--no-same-owner", "--read-full-records"]
        result = subprocess.run([*TAR, *options], cwd=venv, stdin=hand_to_tar(connection), capture_output=True)
    except OSError as error:
        raise BrokenCopyError(str(error)) from None
    # tar is content with an archive that ends between two files.
    if result.returncode or result.stdout.count(b"\n") != count:
        raise BrokenCopyError(result.stderr.decode(errors="replace").strip() or "the archive was cut short")


def note_downloads(venv: Path, uv_cache: Path) -> None:
    """The wheels of Ray and of many PyTorch releases have the tag of a local build. uv's cache knows better."""
    wheels = [*uv_cache.glob("wheels-v*/pypi/*/*.http"), *uv_cache.glob("wheels-v*/index/*/*/*.http")]
    _note(venv, [f"{each.parent.name}=={each.name.partition('-')[0]}" for each in wheels])


def _note(venv: Path, pins: list[str]) -> None:
    atomic.write_text(venv / _DOWNLOADED, "\n".join(sorted({*_downloaded(venv), *pins})))


def _downloaded(venv: Path) -> list[str]:
    return (venv / _DOWNLOADED).read_text().split() if (venv / _DOWNLOADED).exists() else []


def offered(venv: Path, wanted: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each of the wanted packages that is here just as uv installed it from a wheel, with its files."""
    downloaded = _downloaded(venv)
    for info in venvs.site_packages(venv).glob("*.dist-info"):
        name, _, version = info.stem.partition("-")
        if (pin := f"{name_of(name)}=={version}") in wanted:
            try:
                if _came_as_a_wheel(info, pin in downloaded) and (files := _untouched_files(info)):
                    yield pin, [os.path.normpath(each)[len(str(venv)) + 1 :] for each in files]
            except OSError:  # A `setup` command has removed one.
                continue


def _came_as_a_wheel(info: Path, was_downloaded: bool) -> bool:
    """What was compiled here may be for this machine's processor or GPU alone."""
    is_from_an_index = (info / "INSTALLER").read_text().strip() == "uv" and not (info / "direct_url.json").exists()
    may_be_compiled_here = re.search(r"^Tag: .*-linux_", (info / "WHEEL").read_text(), re.MULTILINE)
    return is_from_an_index and (was_downloaded or not may_be_compiled_here)


def _untouched_files(info: Path) -> list[str]:
    installed, files = (info / "RECORD").lstat().st_mtime, []
    with (info / "RECORD").open(newline="", encoding="utf-8") as record:
        for name, *_ in csv.reader(record):
            path = f"{info.parent}/{name}"
            # Scripts are written anew when a venv is copied. pathlib would take seconds for a large package.
            if os.lstat(path).st_mtime > installed and "/bin/" not in name:
                return []
            folder, _, file = path.rpartition("/")
            compiled = f"{folder}/__pycache__/{file[:-3]}.{sys.implementation.cache_tag}.pyc"
            files += [path, compiled] if file.endswith(".py") and os.access(compiled, os.R_OK) else [path]
    return files

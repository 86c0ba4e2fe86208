"""Gives this node's installed packages to new workers. `software/sharing.py` is the other side."""

from __future__ import annotations

import contextlib
import hmac
import json
import os
import socketserver
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from ..software import building, sharing

_AT_ONCE = 4
"""With more, each would get less of this node's network than an index gives."""
_LONGEST_REQUEST = 2**20


class PackageServer(socketserver.ThreadingTCPServer):
    allow_reuse_address, daemon_threads, request_queue_size = True, True, 256

    def __init__(self, address: tuple[str, int]) -> None:
        super().__init__(address, _Handler)
        self.turns, self.last_size = threading.Semaphore(_AT_ONCE), 0
        self.peers: Callable[[str], list[str]] = lambda group: []
        """On the head: the addresses of a group's nodes."""


class _Handler(socketserver.StreamRequestHandler):
    server: PackageServer
    timeout = 10

    def handle(self) -> None:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            request = json.loads(self.rfile.readline(_LONGEST_REQUEST))
            if not hmac.compare_digest(request["password"], sharing.password()):
                return
            if "group" in request:
                self._answer(peers=self.server.peers(request["group"]))
            elif not (venv := building.shared_venv(request["origin"])):
                self._answer()
            elif not self.server.turns.acquire(blocking=False):
                self._answer(is_busy=True, size=self.server.last_size)
            else:
                try:
                    self._send(venv, dict(sharing.offered(venv, request["wanted"])))
                finally:
                    self.server.turns.release()

    def _answer(self, **answer: object) -> None:
        self.wfile.write(json.dumps(answer).encode() + b"\n")

    def _send(self, venv: Path, packages: dict[str, list[str]]) -> None:
        files = list(dict.fromkeys(file for each in packages.values() for file in each))
        self._answer(packages=list(packages), files=len(files), venv=str(venv))
        if files:
            with contextlib.suppress(FileNotFoundError):
                self.server.last_size = sum(os.lstat(f"{venv}/{file}").st_size for file in files)
            options = ["--create", "--no-recursion", "--null", "--files-from=-"]
            listed = b"\0".join(map(os.fsencode, files))
            subprocess.run(
                [*sharing.TAR, *options], cwd=venv, input=listed, stdout=sharing.hand_to_tar(self.connection)
            )


def start() -> PackageServer | None:
    """A local node serves nothing. Without a server, new workers use the index."""
    for _ in range(0 if "RAYFORM_LAUNCHER_HOME" in os.environ else 10):
        with contextlib.suppress(OSError):  # The supervisor before this one may still have the port.
            server = PackageServer(("", sharing.PORT))
            threading.Thread(target=server.serve_forever, daemon=True).start()
            return server
        time.sleep(0.1)
    return None

"""A local node is a folder, which is its HOME and holds its tags, plus the processes started in it."""

import contextlib
import json
import os
import random
import shutil
import socket
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping
from pathlib import Path

from rayform.local import processes
from rayform.node import atomic
from rayform.node.paths import UPDATE_VARIABLE
from rayform.node.ray_adapter import startup

_PORT_VARIABLES = (
    "RAYFORM_GCS_PORT",
    "RAYFORM_DASHBOARD_PORT",
    "RAYFORM_CLIENT_PORT",
    "AUTOSCALER_METRIC_PORT",
    "DASHBOARD_METRIC_PORT",
)
_OWN_COMMANDS = str(Path(__file__).with_name("bin"))
# Above Ray's default ports, and below those that the kernel hands out.
_PORTS = range(20_000, 32_768)


class LocalNodes:
    def __init__(self, root: str) -> None:
        self.root = Path(root).expanduser()
        self._settings = self.root / "settings.json"

    def tags(self) -> dict[str, dict[str, str]]:
        """Every node's tags, by its id."""
        found = {}
        for path in sorted(self.root.glob("*/tags.json")):
            with contextlib.suppress(FileNotFoundError):
                found[path.parent.name] = json.loads(path.read_text())
        return found

    def create(self, tags: Mapping[str, str]) -> None:
        node = f"{tags['ray-user-node-type']}-{uuid.uuid4().hex[:8]}"
        (self.root / node).mkdir(parents=True)
        if tags["ray-node-type"] == "head":
            self._choose_settings()
        self.write_tags(node, tags)

    def launched(self, node: str) -> float:
        """When its Ray first started, or else now."""
        try:
            return (self.root / node / ".rayform/started").stat().st_mtime
        except FileNotFoundError:
            return time.time()

    def write_tags(self, node: str, tags: Mapping[str, str]) -> None:
        with atomic.draft_in(self.root / node) as draft:
            draft.write_text(json.dumps(tags))
            draft.replace(self.root / node / "tags.json")

    def terminate(self, node: str) -> None:
        (self.root / node / "tags.json").unlink(missing_ok=True)
        processes.kill(str(self.root / node).__eq__)
        shutil.rmtree(self.root / node, ignore_errors=True)
        if not self.tags():
            self._release_settings()

    def running(self) -> set[str]:
        """The nodes that have a process."""
        found: set[str] = set()

        def note(folder: str) -> bool:
            if Path(folder).parent == self.root:
                found.add(Path(folder).name)
            return False

        processes.find(note)
        return found

    def environment(self, node: str) -> dict[str, str]:
        home = self.root / node
        inherited, settings = dict(os.environ), json.loads(self._settings.read_text())
        if startup.ENVIRONMENT in inherited:  # This is the head, setting up a worker.
            startup.leave(inherited)
        own = ("RAY_", "PULUMI_", startup.DAEMON, UPDATE_VARIABLE)
        inherited = {key: value for key, value in inherited.items() if not key.startswith(own)}
        python = os.environ["RAYFORM_PYTHON"] if processes.MARKER in os.environ else sys.executable
        path = [_OWN_COMMANDS, str(Path(python).parent), inherited.get("PATH", os.defpath)]
        return inherited | {
            **settings,
            processes.MARKER: str(home),
            "HOME": str(home),
            "PATH": os.pathsep.join(path),
            "RAYFORM_PYTHON": python,
            "RAYFORM_FIRST_ON_PATH": _OWN_COMMANDS,
            "RAYFORM_RAY_MODULE": "rayform.local.start",
            "RAYFORM_RAYS_FOLDER": f"{settings['RAY_TMPDIR']}/{node}",
            "UV_CACHE_DIR": inherited.get("UV_CACHE_DIR", f"{settings['RAYFORM_LAUNCHER_HOME']}/.cache/uv"),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        }

    def _choose_settings(self) -> None:
        self._release_settings()
        free = (port for port in random.sample(_PORTS, len(_PORTS)) if _is_free(port))
        settings = {name: str(next(free)) for name in _PORT_VARIABLES}
        settings["RAYFORM_LAUNCHER_HOME"] = str(Path.home())
        # Not under HOME: the paths of Ray's sockets must fit in about 100 bytes.
        settings["RAY_TMPDIR"] = settings["TMPDIR"] = tempfile.mkdtemp(prefix="rayform-", dir="/tmp")
        self._settings.write_text(json.dumps(settings))

    def _release_settings(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(json.loads(self._settings.read_text())["RAY_TMPDIR"], ignore_errors=True)
            self._settings.unlink()


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True

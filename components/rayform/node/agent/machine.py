"""What the agent needs of the machine that it runs on."""

from __future__ import annotations

import pwd
import shlex
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

from ..paths import ENVIRONMENT
from .activity import Activity
from .processes import processes

_INSTALLED = Path(__file__).parents[2]


class Machine(ABC):
    home: Path
    clock_file: Path

    @abstractmethod
    def in_rays_environment(self, command: str) -> list[str]:
        """The words that run a shell command where Ray runs, as Ray's user."""

    @abstractmethod
    def runs_ray(self) -> bool: ...

    @abstractmethod
    def prepare(self) -> None:
        """Brings back what a reboot takes away, so that Ray can start. It does nothing where all is in place."""

    @abstractmethod
    def activity(self, now: float) -> str:
        """Says what somebody is doing on the machine, or nothing."""

    @abstractmethod
    def warn(self, message: str) -> None:
        """Writes on every open terminal."""

    @abstractmethod
    def end(self) -> None:
        """Ends the machine, and its bill."""


class CloudMachine(Machine):
    clock_file = Path("/opt/rayform/shutdown-clock.json")

    def __init__(self, cloud: str, user: str) -> None:
        self._cloud, self._user, self._activity = cloud, pwd.getpwnam(user), Activity()
        self.home = Path(self._user.pw_dir)

    def in_rays_environment(self, command: str) -> list[str]:
        way_in = self.home / ".rayform/enter"
        enter = way_in.read_text().replace("exec", "exec -i", 1) if way_in.exists() else ""
        return self._as_user(f"exec {enter.strip()} bash -c {shlex.quote(f'cd && . {ENVIRONMENT} && {command}')}")

    def runs_ray(self) -> bool:
        return any(each.name in ("raylet", "gcs_server") for each in processes().values())

    def prepare(self) -> None:
        subprocess.run(self._as_user(f"bash -e {_INSTALLED}/at-boot.sh"), stdin=subprocess.DEVNULL, timeout=600)

    def activity(self, now: float) -> str:
        return self._activity.look(processes(), now)

    def warn(self, message: str) -> None:
        self._activity.warn(message)

    def end(self) -> None:
        subprocess.run(["sh", Path(__file__).with_name("files") / "end-node.sh", self._cloud], check=True)

    def _as_user(self, command: str) -> list[str]:
        user = self._user
        become = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--init-groups"]
        login = [f"HOME={user.pw_dir}", f"USER={user.pw_name}"]
        return [*become, "env", *login, "bash", "-c", command]

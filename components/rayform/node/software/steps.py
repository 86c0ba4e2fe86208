"""The parts of a set-up that change the machine or the container itself: apt packages and the user's commands."""

from __future__ import annotations

import json
import os
import subprocess
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .. import atomic, paths
from . import venvs
from .recipe import digest
from .shell import SetupError, Shell

_FILE = "steps.json"


def keyed(commands: list[str]) -> dict[str, str]:
    """Gives each command a name that stays when others are added."""
    return {digest([command, commands[:at].count(command)]): command for at, command in enumerate(commands)}


@dataclass
class Steps:
    """What has been done here."""

    apt: dict[str, bool] = field(default_factory=dict)
    """With whether the package was new to this machine."""
    setup: dict[str, bool] = field(default_factory=dict)
    """With whether the command changed the venv. Such a one runs again in a venv that is not a copy of that."""
    host_setup: list[str] = field(default_factory=list)
    adopted: str = ""
    """The digest of the environment that a release without environments gave this node."""

    @classmethod
    def read(cls) -> Steps:
        file = paths.state(_FILE)
        return cls(**json.loads(file.read_text())) if file.exists() else cls()

    def save(self) -> None:
        atomic.write_text(paths.state(_FILE), json.dumps(asdict(self)))

    def install_apt(self, shell: Shell, packages: list[str]) -> None:
        if new := {each: not _is_installed(each) for each in packages if each not in self.apt}:
            shell.script("apt.sh", *new)
            self.apt.update(new)
            self.save()

    def remove_other_apt(self, shell: Shell, packages: list[str]) -> None:
        wanted = set(map(_name_of, packages))
        if gone := [_name_of(each) for each, was_new in self.apt.items() if was_new and _name_of(each) not in wanted]:
            shell.script("remove-apt.sh", *gone)
        ours = {_name_of(each) for each, was_new in self.apt.items() if was_new}
        self.apt = {each: _name_of(each) in ours for each in self.apt if each in packages}
        self.save()

    def run_host_setup(self, shell: Shell, commands: list[str]) -> None:
        for key, command in keyed(commands).items():
            if key not in self.host_setup:
                _run("host_setup", shell, key, command)
                self.host_setup.append(key)
                self.save()

    def needs(self, key: str) -> bool:
        """Whether a venv in which the command has not run must run it."""
        return self.setup.get(key, True)

    def run_setup(self, shell: Shell, venv: Path, key: str, command: str) -> None:
        before = _contents(venv)
        _run("setup", shell, key, command)
        self.setup[key] = self.setup.get(key, False) or _contents(venv) != before
        self.save()


def _run(kind: str, shell: Shell, key: str, command: str) -> None:
    log = paths.state(f"{kind}-{key}.log")
    # Into a file, not a pipe, which a daemon that the command starts would hold open.
    with log.open("wb") as output:
        status = subprocess.call(
            ["bash", "-eo", "pipefail", "-c", command],
            env=shell.variables,
            cwd=Path.home(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    printed = log.read_text(errors="replace")
    if status:
        raise SetupError(f"the {kind} command `{command[:120]}` exited with {status}: {printed[-500:]}")
    print(printed, end="")


def _contents(venv: Path) -> set[tuple[str, int]]:
    """An installer makes a package's folders anew, even for the same version."""
    folders = (venvs.site_packages(venv), venv / "bin")
    return {
        (each.path, each.inode()) for folder in folders for each in os.scandir(folder) if each.name != "__pycache__"
    }


def _name_of(package: str) -> str:
    return package.partition("=")[0]


def _is_installed(package: str) -> bool:
    return not subprocess.run(["dpkg", "--status", _name_of(package)], capture_output=True).returncode

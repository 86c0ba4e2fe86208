"""A node's list of its environments, which `startup` reads. A Slurm job uses this too."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from .. import atomic
from ..ray_adapter import startup
from . import venvs


@dataclass(frozen=True)
class Record:
    venv: str
    python: str
    packages: list[str]
    rays_venv: str
    variables: dict[str, str]
    hidden: dict[str, str]
    """The machine's own values of those variables."""
    path: str

    @classmethod
    def read(cls, folder: Path, number: str) -> Record:
        return cls(**startup.read_record(str(folder), number))

    def exports(self) -> str:
        lines = [f"export {name}={shlex.quote(value)}\n" for name, value in self.variables.items()]
        return "".join(lines) + f'export PATH={shlex.quote(self.path)}:"$PATH"\n'


def write(
    folder: Path,
    number: str,
    venv: Path,
    rays_venv: Path,
    variables: Mapping[str, str],
    path: Sequence[str],
    machine: Mapping[str, str],
) -> None:
    own = {
        **variables,
        "VIRTUAL_ENV": str(venv),
        "RAYFORM_RAYS_VENV": str(rays_venv),
        startup.RECORDS: str(folder),
        startup.ENVIRONMENT: number,
    }
    record = Record(
        venv=str(venv),
        python=str(venv / "bin/python"),
        packages=venvs.visible_packages(venv / "bin/python"),
        rays_venv=str(rays_venv),
        variables=own,
        hidden={name: machine[name] for name in own if name in machine},
        path=":".join(path),
    )
    atomic.write_text(folder / f"{number}.json", json.dumps(asdict(record)))


def make_current(folder: Path, number: str) -> None:
    atomic.write_text(folder / "current", number)


def numbers(folder: Path) -> list[str]:
    return sorted((path.stem for path in folder.glob("[0-9]*.json")), key=int)

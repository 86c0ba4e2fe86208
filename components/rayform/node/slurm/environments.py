"""Changes a running job's packages and variables. A new environment is a venv on top of the job's own.

All nodes see the job's folder, so the head builds each one once.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from .. import atomic
from ..ray_adapter import startup
from ..software import records, venvs
from . import layered_venv
from .messages import JobSoftware
from .run_folder import RUN, SETTINGS, TEMP, JobError

FOLDER = RUN / "environments"
RAYS_VENV = TEMP / "venv"
_APPLIED = FOLDER / "applied.json"


def current() -> dict[str, object] | None:
    """Its record. A job without a venv has none."""
    return startup.read_record(str(FOLDER), startup.current(str(FOLDER))) if _APPLIED.exists() else None


def add_first(venv: Path, machine: Mapping[str, str]) -> None:
    FOLDER.mkdir()
    venvs.add_startup(venv)
    _add("1", venv, JobSoftware(SETTINGS.env, SETTINGS.requirements), machine)


def _add(number: str, venv: Path, software: JobSoftware, machine: Mapping[str, str]) -> None:
    variables = dict(software.env)
    commands = [str(venv / "bin"), *([str(venv / "base-bin")] if number != "1" else [])]
    path = [*commands, *filter(None, [variables.pop("PATH", "")])]
    records.write(FOLDER, number, venv, RAYS_VENV, variables, path, machine)
    records.make_current(FOLDER, number)
    atomic.write_text(_APPLIED, software.to_json())


def _update(wanted: JobSoftware) -> None:
    applied, base = JobSoftware(**json.loads(_APPLIED.read_text())), layered_venv.path()
    assert base
    number, venv = str(int(os.environ[startup.ENVIRONMENT]) + 1), Path(os.environ["VIRTUAL_ENV"])
    startup.leave(os.environ)
    machine = dict(os.environ)
    if wanted.requirements != applied.requirements:
        venv = FOLDER / f"venv-{number}"
        os.environ |= {name: value for name, value in wanted.env.items() if name != "PATH"}
        layered_venv.build_on_top_of(base, venv, wanted.requirements)
    _add(number, venv, wanted, machine)


def main() -> None:
    try:
        _update(JobSoftware(**json.loads((FOLDER / "next.json").read_text())))
    except JobError as error:
        sys.exit(f"{error}\nThe job goes on as it was.")

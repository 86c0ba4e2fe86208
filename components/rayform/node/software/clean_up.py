"""Removes the environments that nothing uses."""

from __future__ import annotations

import contextlib
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from ..ray_adapter import startup
from . import places, records
from .recipe import Plan

_RETITLED_DAEMONS = (b"ray::DashboardAgent", b"ray::RuntimeEnvAgent", b"ray-dashboard-")
"""A process title overwrites the first of the variables that /proc shows, and our mark may be among those."""


def in_processes(daemons_too: bool) -> set[str] | None:
    """The environments that this node's processes are in. None if that cannot be seen, as on macOS."""
    if not Path("/proc/self/environ").exists():
        return None
    found = set()
    for file in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            variables = dict(re.findall(r"(?:^|\0)(RAYFORM_\w+)=([^\0]*)", file.read_text(errors="replace")))
            is_on_this_node = variables.get(startup.RECORDS) == str(places.records())
            if is_on_this_node and (daemons_too or not _is_daemon(file.parent, variables)):
                found.add(variables.get(startup.ENVIRONMENT, ""))
    return found


def _is_daemon(process: Path, variables: Collection[str]) -> bool:
    return startup.DAEMON in variables or (process / "cmdline").read_bytes().startswith(_RETITLED_DAEMONS)


def shorten_plan(in_jobs: Collection[str]) -> list[str]:
    """On the head: drops what no job and no shell uses, so that new workers do not build it. Returns the rest."""
    with places.alone():
        plan, in_shells = Plan.read(places.PLAN), in_processes(daemons_too=False)
        used = {*in_jobs, *(plan.environments if in_shells is None else in_shells), plan.current}
        if not used.issuperset(plan.environments):
            plan.environments = {number: each for number, each in plan.environments.items() if number in used}
            plan.write(places.PLAN)
        return list(plan.environments)


def remove_all_but(needed: Collection[str]) -> None:
    """It spares those that a process here is in, and those that are newer, which an update is preparing."""
    with places.alone():
        here, folder = in_processes(daemons_too=True), places.records()
        if here is None or not (folder / "current").exists():
            return
        newest = min(int(startup.current(str(folder))), max(map(int, needed)))
        before = _venvs()
        for number in set(records.numbers(folder)) - {*needed, *here}:
            if int(number) < newest:
                (folder / f"{number}.json").unlink()
        _remove(before - _venvs())


def remove_drafts() -> None:
    """Removes what updates that failed have left. The caller holds the lock."""
    _remove(set(places.venvs().iterdir()) - _venvs())


def _venvs() -> set[Path]:
    return {Path(records.Record.read(places.records(), each).venv) for each in records.numbers(places.records())}


def _remove(venvs: set[Path]) -> None:
    for venv in venvs:
        shutil.rmtree(venv, ignore_errors=True)
    if not venvs:
        return
    # A source is in use for as long as a venv or a plan names it.
    naming = [*places.venvs().glob("*/rayform-venv.json"), *places.venvs().glob("*/lib/*/*/rayform-project.pth")]
    text = "".join(path.read_text() for path in (*naming, places.PLAN, places.NEXT_PLAN) if path.exists())
    for folder in places.sources().iterdir():
        if folder.name not in text:
            shutil.rmtree(folder, ignore_errors=True)
            (places.ARCHIVES / f"{folder.name}.tar").unlink(missing_ok=True)

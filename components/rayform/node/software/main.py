"""`software.py STEP GROUP`.

`host` runs on the machine itself, and `set-up` where Ray will. In an update, `set-up` only prepares, and `switch`
follows once every node is ready. `try` resolves the packages and installs nothing.
"""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from .. import atomic, paths
from . import building, clean_up, files, places, planning, records, variables
from .recipe import Applied, Plan, Recipe
from .shell import SetupError, Shell
from .steps import Steps, keyed

_HOOK = f". {paths.ENVIRONMENT}"


def host(group: str, update: str) -> None:
    recipe = _recipe() if group == "head" else _plan(update).recipe
    own = {name: value for name, value in recipe.of(group).variables.items() if name != "PATH"}
    Steps.read().run_host_setup(
        Shell({**variables.of_the_machine(), **own, **recipe.secrets}), recipe.of(group).host_setup
    )


def set_up(group: str, update: str) -> None:
    steps = Steps.read()
    recipe = _recipe() if group == "head" else _plan(update).recipe
    if variables.is_from_format_1() and not steps.adopted:
        _adopt(recipe, group, steps)
    # Such a node goes on as it is until its software changes, which then restarts its Ray.
    stays = variables.is_from_format_1() and steps.adopted == recipe.digests[group].environment and update != "restart"
    if group == "head":
        restarts_ray = update == "restart" or not (update or stays)
        planning.next_plan(recipe, restarts_ray, steps).write(places.NEXT_PLAN)
    plan = _plan(update or group == "head")
    for number in () if stays else [plan.current] if update else plan.environments:
        building.build(plan, number, group, steps, checks_ray=bool(update))
    if not update:
        switch(group, update)


def switch(group: str, update: str) -> None:
    if update or group == "head":
        with contextlib.suppress(FileNotFoundError):  # The launcher may ask twice.
            places.NEXT_PLAN.replace(places.PLAN)
    plan = Plan.read(places.PLAN)
    files.main()
    if (places.records() / f"{plan.current}.json").exists():
        if update == "restart":
            Steps.read().remove_other_apt(variables.for_building(plan, plan.current, group), plan.recipe.of(group).apt)
        _activate(plan.current)
    if group == "head":
        applied = Applied(plan.recipe.ray, plan.recipe.digests, plan.can_switch)
        atomic.write_text(places.APPLIED, json.dumps(asdict(applied)))
        if not update:  # Ray is about to start, and its autoscaler sets up every worker that it finds.
            atomic.write_text(paths.state(places.WORKERS_HAVE), places.stamp_of(places.PLAN))
    paths.state("set-up").touch()


def try_(group: str, update: str) -> None:
    planning.next_plan(_recipe(), restarts_ray=True, steps=None)


def _recipe() -> Recipe:
    return Recipe.from_data(json.loads(places.RECIPE.read_text()))


def _plan(is_next: object) -> Plan:
    return Plan.read(places.NEXT_PLAN if is_next else places.PLAN)


def _adopt(recipe: Recipe, group: str, steps: Steps) -> None:
    """Notes what an earlier release has done. Had the spec changed, the node would have been replaced."""
    wanted = recipe.of(group)
    steps.adopted, steps.apt = recipe.digests[group].environment, dict.fromkeys(wanted.apt, False)
    steps.setup = {key: "pip" in command for key, command in keyed(wanted.setup).items()}
    steps.save()


def _activate(number: str) -> None:
    atomic.write_text(paths.state("env.sh"), records.Record.read(places.records(), number).exports())
    records.make_current(places.records(), number)
    (places.SENT / "secrets.sh").unlink(missing_ok=True)  # Format 1's.
    clean_up.remove_drafts()
    # First, as Ubuntu's .bashrc returns early for `ssh host command`; last, to come before conda on the PATH.
    bashrc = Path.home() / ".bashrc"
    text = bashrc.read_text(errors="surrogateescape") if bashrc.exists() else ""
    if _HOOK not in text.splitlines():
        atomic.write_text(bashrc, f"{_HOOK}\n{text}\n{_HOOK}\n")


def _fail(group: str, reason: str) -> None:
    """As `fail` in lib.sh."""
    reason = " ".join(reason.split())
    print(f"\nRAYFORM-FAILURE {group} {reason}", flush=True)
    with contextlib.suppress(OSError):
        atomic.write_text(paths.state("failure"), reason)
    sys.exit(1)


def main() -> None:
    step, group = sys.argv[1:]
    update = os.environ.pop(paths.UPDATE_VARIABLE, "")
    try:
        with places.alone():
            {"host": host, "set-up": set_up, "switch": switch, "try": try_}[step](group, update)
        if step == "switch":  # Supervisors do this later too, but a local worker has none.
            clean_up.remove_all_but(Plan.read(places.PLAN).environments)
    except SetupError as error:
        _fail(error.group or group, str(error))
    except subprocess.CalledProcessError as error:
        _fail(group, f"{error} {error.stderr or ''}")
    except OSError as error:
        _fail(group, f"{error}" + "; is the disk full?" * ("No space" in str(error)))

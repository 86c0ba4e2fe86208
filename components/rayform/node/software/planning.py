"""On the head: turns the launcher's recipe into the next plan."""

from __future__ import annotations

import copy
import platform

from . import interpreters, packages, places, variables
from .interpreters import Interpreter
from .recipe import Environment, Plan, Recipe, only_adds
from .shell import SetupError, Shell
from .steps import Steps


def next_plan(recipe: Recipe, restarts_ray: bool, steps: Steps | None) -> Plan:
    """Without `steps` it is a trial, on a head that is not of this recipe."""
    before = Plan.read(places.PLAN) if places.PLAN.exists() else None
    last = before.environments[before.current] if before else None
    can_switch = restarts_ray or (before.can_switch if before else not variables.is_from_format_1())
    if before and last and last.recipe == recipe and can_switch == before.can_switch:
        return Plan({before.current: last} if restarts_ray else before.environments, can_switch)

    number, new = str(int(before.current) + 1 if before else 1), Environment(recipe, python="")
    kept = copy.deepcopy(before.environments) if before and not restarts_ray and can_switch else {}
    plan = Plan({**kept, number: new}, can_switch)
    shell = variables.for_building(plan, number, "head") if steps else variables.for_a_trial(plan, number)
    if steps:
        steps.install_apt(shell, recipe.of("head").apt)  # uv may need git, or a compiler.
    python = _python(shell, recipe, last, is_trial=steps is None)
    new.python = python.version
    packages.unpack(recipe.sources)
    packages.pin_project(shell, new, python, last.uv_lock if last else "")
    for group in recipe.groups:
        _pin(shell, new, group, python, last)
        for old in kept.values():
            if not _can_build_on(old, new, group):
                old.recipe.groups[group], old.recipe.digests[group] = recipe.groups[group], recipe.digests[group]
                old.recipe.sources += [each for each in recipe.sources if each not in old.recipe.sources]
                old.pins.pop(group, None)
                _pin(shell, old, group, python, None)
    return plan


def _python(shell: Shell, recipe: Recipe, last: Environment | None, is_trial: bool) -> Interpreter:
    head = recipe.groups["head"]
    if is_trial and head.image and recipe.python:  # The image is not pulled for this.
        return interpreters.managed(shell, recipe.python)
    had = last.python if last else _first_line("python")
    keeps_patch = head.architectures and not head.image and had and interpreters.matches(had, recipe.python)
    return interpreters.find(shell, head, had if keeps_patch else recipe.python)


def _pin(shell: Shell, environment: Environment, group: str, python: Interpreter, last: Environment | None) -> None:
    """Groups share the head's versions, and keep those that they had, wherever they can."""
    wanted = _inputs(environment, group)
    for source, other in [(environment, name) for name in environment.pins] + ([(last, group)] if last else []):
        if other in source.pins and _inputs(source, other) == wanted:
            environment.pins[group] = source.pins[other]
            return
    had = (last.pins_here(group) if group in last.pins else []) if last else _pins_of_format_1()
    heads = environment.pins_here("head") if "head" in environment.pins else []
    liked = list({packages.name_of(line): line for line in [*had, *heads]}.values())
    try:
        environment.pins[group] = {
            architecture: packages.resolve(shell, environment, group, architecture, python, liked)
            for architecture in environment.recipe.groups[group].architectures or [platform.machine()]
        }
    except SetupError as error:
        raise SetupError(str(error), group) from None


def _inputs(environment: Environment, group: str) -> list[object]:
    wanted = environment.recipe.of(group)
    indexes = {name: value for name, value in wanted.variables.items() if name in ("UV_INDEX", "UV_DEFAULT_INDEX")}
    versions = [environment.python, environment.recipe.ray, environment.project_pins]
    return [wanted.requirements, wanted.constraints, wanted.architectures, indexes, *versions]


def _can_build_on(old: Environment, new: Environment, group: str) -> bool:
    """If not, the group is new or has new nodes, and the old environment's jobs get its new part there."""
    if group not in old.recipe.groups:
        return False
    had, wanted = old.recipe.groups[group], new.recipe.groups[group]
    same_machine = (had.architectures, had.image) == (wanted.architectures, wanted.image)
    same_ray = old.recipe.digests[group].runtime == new.recipe.digests[group].runtime
    return same_machine and same_ray and only_adds(had.setup, wanted.setup) and set(had.apt) <= set(wanted.apt)


def _first_line(name: str) -> str:
    file = places.PINS / name
    return file.read_text().strip() if file.exists() else ""


def _pins_of_format_1() -> list[str]:
    locks = sorted(places.PINS.glob("*.lock"), key=lambda path: path.name == "head.lock")
    return [line for path in locks for line in path.read_text().splitlines()]

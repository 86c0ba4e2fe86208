"""Builds one environment on this node, beside those that it has."""

from __future__ import annotations

import json
import os
import platform
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .. import atomic, paths
from . import files, interpreters, packages, places, records, sharing, variables, venvs
from .interpreters import Interpreter
from .recipe import Environment, Plan, digest
from .shell import SetupError, Shell
from .steps import Steps, keyed

_STATE = "rayform-venv.json"


@dataclass
class _VenvState:
    """A venv has one as soon as its packages are installed."""

    python: list[str]
    lines: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    is_finished: bool = False
    origin: str = ""
    """See `sharing.fetch`."""

    @classmethod
    def read(cls, venv: Path) -> _VenvState | None:
        return cls(**json.loads((venv / _STATE).read_text())) if (venv / _STATE).exists() else None

    def write(self, venv: Path) -> None:
        atomic.write_text(venv / _STATE, json.dumps(asdict(self)))


def build(plan: Plan, number: str, group: str, steps: Steps, checks_ray: bool) -> None:
    """On a new node, check.sh checks Ray just before it starts."""
    environment = plan.environments[number]
    wanted, shell = environment.recipe.of(group), variables.for_building(plan, number, group)
    steps.install_apt(shell, wanted.apt)
    python = interpreters.find(shell, wanted, environment.python)
    made_from = [
        python,
        environment.pins_here(group),
        environment.project_pins,
        environment.recipe.project,
        wanted.setup,
    ]
    venv = places.venvs() / digest(repr(made_from))
    state = _VenvState.read(venv) or _install_packages(venv, python, plan, number, group)
    if not state.is_finished:
        _run_setup(venv, state, plan, number, group, steps)
        if checks_ray:
            _check_ray(variables.for_building(plan, number, group, venv), venv, environment.recipe.ray)
        state.is_finished = True
        state.write(venv)
    venvs.add_startup(venv)

    # Ray cannot start from a path with a space, which a local node's home may have.
    rays_venv = Path(os.environ.get("RAYFORM_RAYS_FOLDER", paths.state()), f"ray-venv-{python.version}")
    venvs.create_for_ray(rays_venv, python.path, places.records())
    own, folders = variables.of_environment(plan, number, group)
    own["RAYFORM_PYTHON_VERSION"] = environment.python
    path = [*variables.venv_folders(venv), *folders]
    records.write(places.records(), number, venv, rays_venv, own, path, variables.of_the_machine())


def _install_packages(venv: Path, python: Interpreter, plan: Plan, number: str, group: str) -> _VenvState:
    environment, shell = plan.environments[number], variables.for_building(plan, number, group)
    shutil.rmtree(venv, ignore_errors=True)
    packages.unpack(environment.recipe.sources)
    pins = packages.missing_from(python, shell, environment, group)
    state = _VenvState([python.path, python.version], origin=_origin(python, environment, group))
    if parent := _best_to_copy(state.python, keyed(environment.recipe.of(group).setup)):
        venvs.copy(parent[0], venv, without=_STATE)
        state.lines, state.setup = parent[1].lines, parent[1].setup
    else:
        venvs.create(venv, python.path, on_top_of_it=python.has_packages)
        try:
            # Ray's autoscaler sets the variable. Local nodes have no architecture, and nothing to gain.
            if (head := os.environ.get("RAY_HEAD_IP")) and environment.recipe.of(group).architectures:
                sharing.fetch(venv, state.origin, pins + environment.project_pins, head, group)
        except sharing.BrokenCopyError as error:
            print(f"Installing from the index, as a copy from another node failed: {error}")
            shutil.rmtree(venv)
            venvs.create(venv, python.path, on_top_of_it=python.has_packages)
    packages.install(shell, venv, environment, group, pins, had=state.lines)
    if environment.recipe.of(group).architectures:
        sharing.note_downloads(venv, Path(shell.uv("finding uv's cache", "cache", "dir").splitlines()[-1]))
    state.lines = pins + environment.project_pins
    state.write(venv)
    return state


def _origin(python: Interpreter, environment: Environment, group: str) -> str:
    wanted = environment.recipe.of(group)
    indexes = {name: value for name, value in wanted.variables.items() if name.startswith("UV_")}
    options = [line for line in wanted.requirements if line.startswith("-") and not line.startswith("-e")]
    # Only a node that has verified the same hashes may vouch for a package.
    hashed = [line for line in wanted.requirements if "--hash" in line]
    return digest([python.version, platform.machine(), platform.libc_ver(), indexes, options, hashed])


def shared_venv(origin: str) -> Path | None:
    """The current environment's, if a node with this origin would get the same builds."""
    folder = places.records()
    venv = Path(records.Record.read(folder, (folder / "current").read_text()).venv)
    return venv if (state := _VenvState.read(venv)) and state.origin == origin else None


def _best_to_copy(python: list[str], commands: dict[str, str]) -> tuple[Path, _VenvState] | None:
    """The one in which most of the commands have run, and then the newest. It may be from an update that failed."""
    found = [(venv, state) for venv in places.venvs().iterdir() if (state := _VenvState.read(venv))]
    usable = [(venv, state) for venv, state in found if state.python == python and set(state.setup) <= set(commands)]
    return max(usable, key=lambda each: (len(each[1].setup), (each[0] / _STATE).stat().st_mtime), default=None)


def _run_setup(venv: Path, state: _VenvState, plan: Plan, number: str, group: str, steps: Steps) -> None:
    recipe, shell = plan.environments[number].recipe, variables.for_building(plan, number, group, venv)
    for key, command in keyed(recipe.of(group).setup).items():
        if key not in state.setup and steps.needs(key):
            files.main()  # The command may need them.
            steps.run_setup(shell, venv, key, command)
            state.setup.append(key)
            state.write(venv)


def _check_ray(shell: Shell, venv: Path, wanted: str) -> None:
    program = "import gc, ray; print(ray.__version__); gc.freeze()"  # See quick_exit.py.
    found = shell.run("importing Ray", venv / "bin/python", "-c", program).split()[-1]
    if found != wanted:
        raise SetupError(f"this node would have Ray {found}, but the cluster needs {wanted}")

"""The environment variables of a node."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .. import paths
from ..ray_adapter import startup
from . import places
from .recipe import Plan
from .shell import Shell

# By default Ray takes five minutes to give up on a connection to a node that has vanished. All nodes must agree.
_KEEPALIVE = {"RAY_grpc_client_keepalive_time_ms": "20000", "RAY_grpc_client_keepalive_timeout_ms": "30000"}
_UV_FOLDER = "/opt/rayform"


def of_the_machine() -> dict[str, str]:
    """This process's variables, without those that an environment has added."""
    variables = dict(os.environ)
    if startup.ENVIRONMENT in variables:
        startup.leave(variables)
    for script in (paths.state("env.sh"), places.SENT / "secrets.sh") if is_from_format_1() else ():
        for name in set(re.findall(r"export (\w+)=", script.read_text())) - {"PATH"}:
            variables.pop(name, None)
    return variables


def is_from_format_1() -> bool:
    """Whether a release without environments has set this node up, and Ray has not been restarted since."""
    return paths.state("set-up").exists() and not (places.records() / "current").exists()


def of_environment(plan: Plan, number: str, group: str) -> tuple[dict[str, str], list[str]]:
    """Returns the variables, and the folders that go on the PATH behind the venv."""
    recipe = plan.environments[number].recipe
    wanted = recipe.of(group)
    variables = {
        "RAYFORM_GROUP": group,
        "RAYFORM_SCRATCH": str(Path.home() / "scratch"),
        "RAYFORM_RAY": recipe.ray,
        # Before 2.59, a Ray that only has the token's file is open to all.
        "RAY_AUTH_MODE": "token",
        **(_KEEPALIVE if plan.can_switch else {}),
        **wanted.variables,
        **recipe.secrets,
    }
    if "TMPDIR" in variables:  # Ray would follow it, and the supervisor would not find Ray's logs.
        variables.setdefault("RAY_TMPDIR", os.environ.get("RAY_TMPDIR", "/tmp"))
    if variables.get("RAYFORM_STORAGE", "").startswith("~"):  # Local nodes have homes of their own.
        variables["RAYFORM_STORAGE"] = os.environ["RAYFORM_LAUNCHER_HOME"] + variables["RAYFORM_STORAGE"][1:]
    folders = [_UV_FOLDER, variables.pop("PATH", ""), images_path() if wanted.image else ""]
    return variables, [folder for folder in folders if folder]


def images_path() -> str:
    """A login shell may lose the PATH that a container's image declares."""
    declared = Path("/proc/1/environ").read_text(errors="replace").split("\0")
    return next((each[len("PATH=") :] for each in declared if each.startswith("PATH=")), "")


def for_building(plan: Plan, number: str, group: str, venv: Path | None = None) -> Shell:
    """It has the newest secrets, as those of an older environment may have been revoked."""
    variables, folders = of_environment(plan, number, group)
    machine = of_the_machine()
    if venv:
        variables["VIRTUAL_ENV"] = str(venv)
    path = ":".join([*(venv_folders(venv) if venv else []), *folders, machine["PATH"]])
    # With these, a daemon that a `setup` command starts keeps its venv from being removed.
    own = {startup.DAEMON: "1", startup.ENVIRONMENT: number, startup.RECORDS: str(places.records()), "PATH": path}
    return Shell({**machine, **variables, **plan.recipe.secrets, **own})


def venv_folders(venv: Path) -> list[str]:
    """The local target puts its own `ray` before all others."""
    return [*filter(None, [os.environ.get("RAYFORM_FIRST_ON_PATH")]), str(venv / "bin"), str(venv / "base-bin")]


def for_a_trial(plan: Plan, number: str) -> Shell:
    """The head that runs a trial may have no container, whatever the recipe says."""
    recipe = plan.environments[number].recipe
    variables = {**recipe.of("head").variables, **recipe.secrets}
    return Shell({**os.environ, **variables, "PATH": f"{_UV_FOLDER}:{os.environ['PATH']}"})

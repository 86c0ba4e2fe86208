"""Chooses and installs Python packages, with uv."""

from __future__ import annotations

import contextlib
import platform
import re
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from .. import atomic
from . import places, venvs
from .interpreters import Interpreter
from .recipe import Environment
from .shell import SetupError, Shell

_LOCAL = re.compile(r"(-e )?\.")
_RESOLVING, _INSTALLING = "resolving the Python packages", "installing the Python packages"


def name_of(line: str) -> str:
    """The package that a line names, or the whole line if it is a path or an option."""
    found = re.match(r"[A-Za-z0-9][\w.-]*", line)
    return re.sub(r"[-_.]+", "-", found[0]).lower() if found else line


def unpack(sources: Iterable[str]) -> None:
    for name in sources:
        if not (folder := places.sources() / name).exists():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            with tarfile.open(places.ARCHIVES / f"{name}.tar") as tar:
                for member in tar:
                    member.mtime = time.time()  # A wheel cannot hold a file from before 1980.
                tar.extraction_filter = lambda member, _: member
                tar.extractall(draft)
            draft.rename(folder)


def pin_project(shell: Shell, environment: Environment, python: Interpreter, earlier_lock: str) -> None:
    """Fills in what the environment's project is locked to."""
    if not (project := environment.recipe.project):
        return
    folder = places.sources() / project.source
    if not project.is_locked:
        if earlier_lock:
            atomic.write_text(folder / "uv.lock", earlier_lock)
        ray = f"--upgrade-package=ray=={environment.recipe.ray}"
        shell.uv("locking software.project", "lock", "--python", python.path, ray, folder=folder)
        environment.uv_lock = (folder / "uv.lock").read_text()
    with _files(listed=[]) as file:
        options = ["--frozen", "--no-hashes", "--no-header", "--no-annotate", *project.options]
        shell.uv("reading software.project", "export", *options, "--output-file", file["listed"], folder=folder)
        lines = file["listed"].read_text().splitlines()
    environment.project_pins = [re.sub(r"^(-e )?\.", rf"\1./{project.source}", line) for line in lines]


def resolve(
    shell: Shell, environment: Environment, group: str, architecture: str, python: Interpreter, liked: list[str]
) -> list[str]:
    """Pins what the group needs beside its project. It keeps the `liked` versions wherever it can."""
    wanted = environment.recipe.of(group)
    if not wanted.requirements:
        return []
    options = ["--quiet", "--no-header", "--no-annotate", "--python", python.path]
    if architecture != platform.machine():
        options.append(f"--python-platform={architecture}-manylinux_2_35")
    with _inputs(environment, group) as inputs, _files(pins=_from_an_index(liked)) as file:
        shell.uv(_RESOLVING, "pip", "compile", *options, *inputs[:-2], "--output-file", file["pins"], inputs[-1])
        return file["pins"].read_text().splitlines()


def missing_from(python: Interpreter, shell: Shell, environment: Environment, group: str) -> list[str]:
    """The pins that a venv on top of this Python needs. An image's own packages, such as its PyTorch, stay."""
    pins, wanted = environment.pins_here(group), environment.recipe.of(group)
    if not python.has_packages or not pins:
        return pins
    listed = shell.uv("listing the image's packages", "pip", "freeze", "--quiet", "--python", python.path).splitlines()
    ray = next((line.partition("==")[2] for line in listed if name_of(line) == "ray"), "")
    if wanted.image and ray not in ("", environment.recipe.ray):
        raise SetupError(f"the image has Ray {ray}, but the cluster needs {environment.recipe.ray}; set software.ray")

    def would(sign: str, limits: list[str]) -> dict[str, str]:
        with _inputs(environment, group, limits) as inputs:
            options = ["--dry-run", "--break-system-packages", "--python", python.path]
            plan = shell.uv(_RESOLVING, "pip", "install", *options, *inputs)
        return {name_of(line): line for line in re.findall(rf"^ {re.escape(sign)} (.*)", plan, re.MULTILINE)}

    kept = set(map(name_of, listed)) - would("-", []).keys()
    own = {name_of(line): line for line in pins if name_of(line) not in kept}
    added = would("+", _from_an_index(own.values()))
    local = [line for line in pins if _LOCAL.match(line)]
    return [own.get(name, line) for name, line in added.items() if " @ file:" not in line] + local


def install(shell: Shell, venv: Path, environment: Environment, group: str, pins: list[str], had: list[str]) -> None:
    """Changes only what differs from the lines that the venv `had`, so what a `setup` command has installed stays."""
    python = ["--quiet", "--python", str(venv / "bin/python")]
    if gone := [line for line in had if line not in (*pins, *environment.project_pins)]:
        with _files(gone=[line.partition(" ; ")[0] for line in gone]) as file:
            shell.uv("removing Python packages", "pip", "uninstall", *python, "--requirements", file["gone"])
    _install_project(shell, venv, environment, python, had)
    present = {name_of(each.name.partition("-")[0]) for each in venvs.site_packages(venv).glob("*.dist-info")}
    if new := [line for line in pins if line not in had or not (_LOCAL.match(line) or name_of(line) in present)]:
        given = environment.recipe.of(group).requirements
        options = [line for line in given if line.startswith("-") and not _LOCAL.match(line)]
        with _files(new=options + [line + _hashes_for(line, given) for line in new]) as file:
            shell.uv(_INSTALLING, "pip", "install", *python, *_settings(environment), "--no-deps", "-r", file["new"])


def _install_project(shell: Shell, venv: Path, environment: Environment, python: list[str], had: list[str]) -> None:
    link = venvs.site_packages(venv) / "rayform-project.pth"
    link.unlink(missing_ok=True)
    if not (project := environment.recipe.project):
        return
    folder = places.sources() / project.source
    if environment.uv_lock:
        atomic.write_text(folder / "uv.lock", environment.uv_lock)
    if not set(environment.project_pins) <= set(had):
        syncing = Shell({**shell.variables, "UV_PROJECT_ENVIRONMENT": str(venv)})
        options = ["--frozen", "--inexact", *python, *project.options]
        syncing.uv("installing software.project", "sync", *options, folder=folder)
    # uv does not install a project that has no build system.
    if f"-e ./{project.source}" not in environment.project_pins:
        link.write_text(f"{folder}\n{folder / 'src'}\n")


def _hashes_for(pin: str, requirements: list[str]) -> str:
    own = [line for line in requirements if name_of(line) == name_of(pin)]
    return "".join(f" {each}" for line in own for each in re.findall(r"--hash[= ]\S+", line))


def _from_an_index(lines: Iterable[str]) -> list[str]:
    return [line for line in lines if not _LOCAL.match(line)]


def _settings(environment: Environment) -> list[str]:
    """Makes uv use the project's indexes."""
    project = environment.recipe.project
    return ["--project", project.source] if project else []


@contextlib.contextmanager
def _inputs(environment: Environment, group: str, limits: Iterable[str] = ()) -> Iterator[list[str]]:
    """The options that give uv all that the group asks for. The requirements come last."""
    wanted, project, locked = environment.recipe.of(group), environment.recipe.project, environment.project_pins
    # The project has installed these already, from where uv would not look for them now.
    elsewhere = [*(project.elsewhere if project else ()), *(name_of(line) for line in locked if "+" in line)]
    constraints = [f"ray=={environment.recipe.ray}", *wanted.constraints, *_from_an_index(locked), *limits]
    with _files(constraints=constraints, excludes=_from_an_index(elsewhere), requirements=wanted.requirements) as file:
        named = [word for name, path in file.items() if path.stat().st_size for word in (f"--{name}", str(path))]
        yield [*_settings(environment), *named]


@contextlib.contextmanager
def _files(**contents: list[str]) -> Iterator[dict[str, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in contents.items():
            Path(folder, f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))
        yield {name: Path(folder, f"{name}.txt") for name in contents}

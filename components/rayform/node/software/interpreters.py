"""Finds the Python that a node's venvs are made from."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass

from . import variables
from .recipe import GroupPart
from .shell import SetupError, Shell


@dataclass(frozen=True)
class Interpreter:
    path: str
    version: str
    has_packages: bool
    """Whether it is the image's or the launcher's, whose packages a venv then sees."""


def find(shell: Shell, group: GroupPart, wanted: str) -> Interpreter:
    """`wanted` is a version with or without its patch, or empty."""
    if group.architectures and not group.image:
        return managed(shell, wanted)
    if group.image:
        folders = f"{variables.images_path()}:{variables.of_the_machine()['PATH']}"
        path = shutil.which("python", path=folders) or shutil.which("python3", path=folders)
    else:
        path = os.environ["RAYFORM_PYTHON"]
    if not path:
        raise SetupError("the image has no Python")
    found = _version_of(shell, path)
    if not matches(found, wanted):
        raise SetupError(f"this node has Python {found}, but the cluster needs {wanted}")
    return Interpreter(path, found, has_packages=True)


def managed(shell: Shell, wanted: str) -> Interpreter:
    what, look = f"installing Python {wanted}", ["python", "find", "--system", "--no-project", "--managed-python"]
    try:
        listed = shell.run(what, "uv", *look, wanted)
    except SetupError:
        shell.uv(what, "python", "install", "--no-bin", wanted)
        listed = shell.run(what, "uv", *look, wanted)
    # uv's link for the minor version would move to a later patch.
    path = os.path.realpath(listed.splitlines()[-1])
    return Interpreter(path, _version_of(shell, path), has_packages=False)


def matches(version: str, wanted: str) -> bool:
    return not wanted or f"{version}.".startswith(f"{wanted}.")


def _version_of(shell: Shell, python: str) -> str:
    return shell.ask(python, "import sys; print(*sys.version_info[:3], sep='.')")

"""What a preview needs to know of `software.project`. On the nodes, uv reads these files itself."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from rayform.core.versions import DEFAULT_PYTHON, WITH_WHEELS
from rayform.node.software.recipe import UvProject
from rayform.project.requirements import applies, on_a_node, refuse_other_formats
from rayform.project.text_files import read_text
from rayform.spec.findings import InvalidValueError, did_you_mean
from rayform.spec.software import PythonProject, refuse_stored_password

_MAX_MIB = 32
_OTHER_TOOLS = ("poetry.lock", "environment.yml", "environment.yaml")


class UvProjectFiles:
    """Making one checks the files, and raises ValueError with the cause and the fix."""

    def __init__(self, root: Path, wanted: PythonProject) -> None:
        self._root, self._wanted = root, wanted
        self._refuse_what_is_no_uv_project()
        self._pyproject = self._read("pyproject.toml")
        self._lock = self._read("uv.lock") if self._has("uv.lock") else None
        try:
            self._read_and_check()
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(
                f"{self._path('pyproject.toml')} or its lock has a wrong or missing key: {error}"
            ) from None

    def _read_and_check(self) -> None:
        if "project" not in self._pyproject:
            fix = "add one" + "; for Poetry's, run `uvx migrate-to-uv`" * ("poetry" in self._pyproject.get("tool", {}))
            raise InvalidValueError(f"{self._path('pyproject.toml')} has no [project] table", fix)
        table, self._settings = self._pyproject["project"], self._pyproject.get("tool", {}).get("uv", {})
        self.requires_python = SpecifierSet(table.get("requires-python", ""))
        self._lists = {
            "extra": table.get("optional-dependencies", {}),
            "dependency group": self._pyproject.get("dependency-groups", {})
            | ({"dev": self._settings["dev-dependencies"]} if "dev-dependencies" in self._settings else {}),
        }
        lines = [*table.get("dependencies", []), *self._chosen("extra", self._wanted.extras)]
        lines += self._chosen("dependency group", self._wanted.groups)
        self._requirements = [Requirement(refuse_stored_password(line)) for line in lines]
        self._locked = self._lock.get("package", []) if self._lock else []
        self._locked_rays = [(each["version"], each) for each in self._locked if each["name"] == "ray"]
        for index in self._settings.get("index", []):
            refuse_stored_password(index["url"])
        self._refuse_folders_outside()
        self._refuse_an_old_lock(canonicalize_name(table["name"]))

    def allows(self, python: str) -> bool:
        patches = [python] if python.count(".") == 2 else [f"{python}.{patch}" for patch in range(40)]
        return any(map(self.requires_python.contains, patches))

    def python(self) -> str:
        """That of `.python-version`, or else the default if the project allows it, or else the oldest that it does."""
        if self._has(".python-version"):
            text = read_text(self._root, self._path(".python-version"), 1)
            if found := re.search(r"^[^#\d\n]*(3\.1[0-4](\.\d+)?)\b", text, re.MULTILINE):
                return found[1]
        exact = [each.version for each in self.requires_python if re.fullmatch(r"==3\.1[0-4]\.\d+", str(each))]
        return next(filter(self.allows, [*exact, DEFAULT_PYTHON, *WITH_WHEELS]), DEFAULT_PYTHON)

    def rays(self, python: str) -> str:
        """A specifier for the versions of Ray that it can have."""
        for version, package in self._locked_rays:
            markers = package.get("resolution-markers", [])
            if not markers or any(Marker(each).evaluate(on_a_node(python)) for each in markers):
                return f"=={version}"
        own = [each for each in self._requirements if canonicalize_name(each.name) == "ray" and applies(each, python)]
        return ",".join(str(each.specifier) for each in own if each.specifier)

    def for_nodes(self, source: str) -> UvProject:
        options = [f"--extra={each}" for each in self._wanted.extras] + [f"--group={g}" for g in self._wanted.groups]
        elsewhere = sorted(map(str, map(canonicalize_name, self._settings.get("sources", {}))))
        return UvProject(source, ["--no-default-groups", *options], self._lock is not None, elsewhere)

    def _path(self, name: str) -> str:
        return os.path.normpath(f"{self._wanted.path}/{name}")

    def _has(self, name: str) -> bool:
        return os.path.lexists(self._root / self._path(name))

    def _read(self, name: str) -> dict[str, Any]:
        try:
            return tomllib.loads(read_text(self._root, self._path(name), _MAX_MIB))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ValueError(f"{self._path(name)} is not valid TOML: {error}") from None

    def _refuse_what_is_no_uv_project(self) -> None:
        path = self._wanted.path
        if os.path.isfile(self._root / path):  # noqa: PTH113  (Path.is_file raises for a name that is too long)
            if Path(path).name not in ("pyproject.toml", "uv.lock"):
                refuse_other_formats(path)
            raise InvalidValueError(f"{path} is a file", "name the folder that holds pyproject.toml")
        for name in filter(self._has, _OTHER_TOOLS):
            if not self._has("uv.lock" if name == "poetry.lock" else "pyproject.toml"):
                refuse_other_formats(self._path(name))

    def _chosen(self, kind: str, names: tuple[str, ...]) -> Iterator[str]:
        lists = {str(canonicalize_name(name)): lines for name, lines in self._lists[kind].items()}
        for name in names:
            if canonicalize_name(name) not in lists:
                fix = did_you_mean(name, lists) or f"it has: {', '.join(lists) or 'none'}"
                raise InvalidValueError(f"{self._path('pyproject.toml')} has no {kind} {name!r}", fix)
            yield from (line for line in lists[canonicalize_name(name)] if isinstance(line, str))

    def _refuse_folders_outside(self) -> None:
        declared = [each for value in self._settings.get("sources", {}).values() for each in _as_list(value)]
        for source in declared + [package["source"] for package in self._locked]:
            for path in filter(None, map(source.get, ("path", "editable", "directory", "virtual"))):
                if os.path.normpath(path).startswith(("..", "/")):
                    cause = f"{self._wanted.path} depends on {path}, which is outside it and is not sent to the nodes"
                    raise InvalidValueError(cause, "make the folder above both a uv workspace, and name that")

    def _refuse_an_old_lock(self, name: str) -> None:
        if self._lock is None:
            return
        own: dict[str, Any] = next((each.get("metadata", {}) for each in self._locked if each["name"] == name), {})
        listed = own.get("requires-dist", []) + [
            each for group in own.get("requires-dev", {}).values() for each in group
        ]
        locked = {(each["name"], SpecifierSet(each.get("specifier", ""))) for each in listed}
        # For a package with a source of its own, the lock may leave the specifier out.
        for each in self._requirements:
            key = canonicalize_name(each.name)
            if not {(key, each.specifier), (key, SpecifierSet())} & locked or (
                each.specifier and (key, each.specifier) not in locked and key not in self.for_nodes("").elsewhere
            ):
                raise InvalidValueError(f"{self._path('uv.lock')} does not have {each} yet", "run `uv lock`")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]

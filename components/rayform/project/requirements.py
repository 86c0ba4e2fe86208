"""A requirements file with the files that it includes, as flat lists that work on a node."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from packaging.requirements import Requirement

from rayform.core.versions import minor_of
from rayform.project.text_files import read_text
from rayform.spec import Key
from rayform.spec.findings import InvalidValueError
from rayform.spec.software import parse_requirement, refuse_stored_password

MAX_MIB = 4
LOCAL_FOLDER = re.compile(r"(?P<editable>-e )?(?P<path>\.[^\[;]*?)(?P<rest>(\[[^]]*\])?( ?;.*)?)")
"""A line that installs a folder. `flatten` makes its path relative to the project."""

Listed: TypeAlias = Mapping[Key, Sequence[str]]
"""Requirements and constraints, by the key that names them."""

_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[ =]*(?!\w+://)(.+)")
_INDEX_OPTION = re.compile(r"(-i|--index-url|--extra-index-url|-f|--find-links)[ =]*https?://\S+")
_OTHER_OPTION = re.compile(r"--(no-binary|only-binary|no-index|pre|trusted-host|prefer-binary)\b.*")


def refuse_other_formats(name: str) -> None:
    """Raises for the files of other tools, with the command that converts each."""
    file = PurePosixPath(name)
    if file.suffix in (".yml", ".yaml"):
        command = "`conda run -n NAME python -m pip list --format=freeze > requirements.txt`"
        raise InvalidValueError(f"{name} is for conda", f"make the environment, and convert it with {command}")
    if file.name == "poetry.lock":
        fix = f"run `uvx migrate-to-uv` in its folder, and set software.project to {file.parent}"
        raise InvalidValueError(f"{name} is Poetry's lock", fix)
    if file.name in ("uv.lock", "pyproject.toml"):
        raise InvalidValueError(f"{name} is not a requirements file", f"set software.project to {file.parent}")


def flatten(root: Path, path: str) -> dict[str, list[str]]:
    """The lines to install ("txt") and the constraints. Raises ValueError, with the file and line."""
    refuse_other_formats(path)
    flat: dict[str, list[str]] = {"txt": [], "constraints": []}
    seen: set[tuple[str, str]] = set()

    def include(name: str, kind: str) -> None:
        if (name, kind) in seen:
            return
        seen.add((name, kind))
        for number, line in _lines(read_text(root, name, MAX_MIB)):
            if found := _INCLUDE.fullmatch(line):
                inner = os.path.normpath(Path(name).parent / found[2])
                include(inner, "constraints" if found[1].lstrip("-")[0] == "c" else kind)
                continue
            try:
                flat[kind].append(_checked(root, Path(name).parent, line))
            except InvalidValueError as error:
                raise InvalidValueError(f"{name}:{number}: {error.cause}", error.fix) from None

    include(path, "txt")
    return flat


def applying(listed: Listed, python: str) -> Iterator[tuple[Key, Requirement]]:
    """The named requirements whose markers hold on a node."""
    for key, lines in listed.items():
        for line in lines:
            is_named = not line.startswith(("-", "."))
            if is_named and (requirement := parse_requirement(line.split(" --")[0])) and applies(requirement, python):
                yield key, requirement


def applies(requirement: Requirement, python: str, extra: str = "") -> bool:
    return not requirement.marker or requirement.marker.evaluate(on_a_node(python) | {"extra": extra})


def on_a_node(python: str) -> dict[str, str]:
    """The values of the markers."""
    full = python if python.count(".") == 2 else f"{python}.99"
    versions = {"python_version": minor_of(python), "python_full_version": full}
    return versions | {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


def _checked(root: Path, folder: Path, line: str) -> str:
    refuse_stored_password(line)
    if local := LOCAL_FOLDER.fullmatch(re.sub(r"^(-e|--editable)[ =]*", "-e ", line)):
        path = os.path.normpath(folder / local["path"].replace("\\", "/"))
        if not any((root / path / name).is_file() for name in ("pyproject.toml", "setup.py")):
            fix = "paths count from the file's folder; send a wheel with files, and install it in setup"
            raise InvalidValueError(f"{local['path']} is not a folder with a pyproject.toml or a setup.py", fix)
        return f"{local['editable'] or ''}./{path}{local['rest']}"
    if not (_INDEX_OPTION.fullmatch(line) or _OTHER_OPTION.fullmatch(line)):
        parse_requirement(line.split(" --")[0])
    return line


def _lines(text: str) -> list[tuple[int, str]]:
    """Reads the lines without their comments, and joins continued ones."""
    lines, pending = [], ""
    for number, physical in enumerate([*text.splitlines(), ""], start=1):
        pending += re.sub(r"(^|\s)#.*", "", physical).rstrip()
        if pending.endswith("\\"):
            pending = pending[:-1]
        elif pending:
            lines.append((number, " ".join(pending.split())))
            pending = ""
    return lines

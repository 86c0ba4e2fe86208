"""A requirements file with the files that it includes, as flat lists that work on a node."""

import os
import re
import stat
from pathlib import Path

from packaging.utils import canonicalize_name

from rayform.spec.findings import InvalidValueError
from rayform.spec.software import parse_requirement, refuse_stored_password

MAX_BYTES = 4 * 2**20

_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[ =]*(?!\w+://)(.+)")
_INDEX_OPTION = re.compile(r"(-i|--index-url|--extra-index-url|-f|--find-links)[ =]*https?://\S+")
_OTHER_OPTION = re.compile(r"--(no-binary|only-binary|no-index|pre|trusted-host|prefer-binary)\b.*")


def refuse_another_ray(line: str, ray_version: str) -> None:
    requirement = parse_requirement(line)
    if not requirement or canonicalize_name(requirement.name) != "ray":
        return
    if requirement.url or not requirement.specifier.contains(ray_version, prereleases=True):
        cause = f"{line} rules out Ray {ray_version}, which every node must share with the launcher"
        raise InvalidValueError(cause, "drop the pin")


def flatten(root: Path, path: str, ray_version: str) -> dict[str, list[str]]:
    """The lines to install ("txt") and the constraints. Raises ValueError, with the file and line."""
    flat: dict[str, list[str]] = {"txt": [], "constraints": []}
    seen: set[tuple[str, str]] = set()

    def include(name: str, kind: str) -> None:
        if (name, kind) in seen:
            return
        seen.add((name, kind))
        for number, line in _lines(root, name):
            if found := _INCLUDE.fullmatch(line):
                inner = os.path.normpath(Path(name).parent / found[2])
                include(inner, "constraints" if found[1].lstrip("-")[0] == "c" else kind)
                continue
            try:
                _check(line, ray_version)
            except InvalidValueError as error:
                raise InvalidValueError(f"{name}:{number}: {error.cause}", error.fix) from None
            flat[kind].append(line)

    include(path, "txt")
    return flat


def _check(line: str, ray_version: str) -> None:
    refuse_stored_password(line)
    if not (_INDEX_OPTION.fullmatch(line) or _OTHER_OPTION.fullmatch(line)):
        refuse_another_ray(line.split(" --")[0], ray_version)


def _lines(root: Path, name: str) -> list[tuple[int, str]]:
    """Reads the lines without their comments, and joins continued ones."""
    try:
        found = (root / name).stat()
        if not stat.S_ISREG(found.st_mode):
            raise ValueError(f"{name} is not a regular file")
        if found.st_size > MAX_BYTES:
            raise ValueError(f"{name} is larger than the limit of {MAX_BYTES >> 20} MiB")
        text = (root / name).read_text("utf-8-sig")
    except OSError as error:
        raise ValueError(f"{name} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidValueError(f"{name} is not UTF-8 text", "save it as UTF-8") from None
    lines, pending = [], ""
    for number, physical in enumerate([*text.splitlines(), ""], start=1):
        pending += re.sub(r"(^|\s)#.*", "", physical).rstrip()
        if pending.endswith("\\"):
            pending = pending[:-1]
        elif pending:
            lines.append((number, " ".join(pending.split())))
            pending = ""
    return lines

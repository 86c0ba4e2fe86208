"""Paths on the cluster. In them ${NAME}, $NAME and a leading ~ expand there; all else stays text."""

import re
import shlex
from collections.abc import Iterable

_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|([A-Za-z_]\w*))")


def _pieces(path: str) -> list[tuple[str, str]]:
    """Pairs of plain text and the variable that follows it."""
    parts = _VARIABLE.split(re.sub(r"(^|:)~(?=[/:]|$)", r"\1${HOME}", path))
    return [(parts[at], "".join(filter(None, parts[at + 1 : at + 3]))) for at in range(0, len(parts), 3)]


def for_shell(path: str) -> str:
    word = "".join(
        (shlex.quote(text) if text else "") + (f'"${{{name}:?is not set on the cluster}}"' if name else "")
        for text, name in _pieces(path)
    )
    return word or "''"


def for_edf(path: str) -> str:
    return "".join(text.replace("$", "$$") + (f"${{{name}}}" if name else "") for text, name in _pieces(path))


def variables_in(paths: Iterable[str]) -> list[str]:
    return sorted({name for path in paths for _, name in _pieces(path) if name})

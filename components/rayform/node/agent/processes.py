"""The machine's processes, those in containers too, as /proc shows them to root."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from pathlib import Path

_PSEUDO_TERMINALS = range(136, 144)


@dataclass(frozen=True)
class Process:
    folder: Path
    name: str
    parent: int
    has_terminal: bool

    def read(self, name: str) -> str:
        """Reads one of its files, which is empty once the process has ended."""
        with contextlib.suppress(OSError):
            return (self.folder / name).read_text(errors="replace")
        return ""

    def numbers(self, file: str, key: str) -> list[int]:
        lines = [line.split()[1:] for line in self.read(file).splitlines() if line.startswith(f"{key}:")]
        return [int(word) for words in lines for word in words]


def processes(root: Path = Path("/proc")) -> dict[int, Process]:
    found = {}
    for folder in root.glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            name, _, rest = (folder / "stat").read_text(errors="replace").partition("(")[2].rpartition(")")
            state, parent, _, _, terminal = rest.split()[:5]
            if state != "Z":
                has_terminal = int(terminal) >> 8 & 0xFFF in _PSEUDO_TERMINALS
                found[int(folder.name)] = Process(folder, name, int(parent), has_terminal)
    return found

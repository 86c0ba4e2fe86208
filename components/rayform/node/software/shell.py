"""Runs the programs of a set-up, and says why one has failed."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import places

_PAUSES = (1, 4)
_TRYING_AGAIN_IS_USELESS = "No solution found"


class SetupError(Exception):
    def __init__(self, reason: str, group: str = "") -> None:
        super().__init__(reason)
        self.group = group
        """The one to blame, if it is not the node's own."""


@dataclass(frozen=True)
class Shell:
    variables: Mapping[str, str]

    def run(self, what: str, *words: str | Path, folder: Path | None = None, pauses: tuple[int, ...] = ()) -> str:
        """Returns all that the program printed."""
        while True:
            result = subprocess.run(
                words,
                env=self.variables,
                cwd=folder or places.sources(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
            if not result.returncode:
                return result.stdout
            if not pauses or _TRYING_AGAIN_IS_USELESS in result.stdout:
                raise SetupError(f"{what} failed: {result.stdout[-700:]}")
            time.sleep(pauses[0])
            pauses = pauses[1:]

    def uv(self, what: str, *words: str | Path, folder: Path | None = None) -> str:
        """It tries three times, as the network may not be up in a node's first seconds."""
        return self.run(what, "uv", "--color=never", *words, folder=folder, pauses=_PAUSES)

    def ask(self, python: str | Path, code: str) -> str:
        return self.run(f"running {python}", python, "-c", code).splitlines()[-1]

    def script(self, name: str, *arguments: str) -> None:
        """Runs one of the shell scripts, which give their own reason when they fail."""
        if subprocess.call(["bash", places.SENT / name, *arguments], env=self.variables, stdin=subprocess.DEVNULL):
            raise SystemExit(1)

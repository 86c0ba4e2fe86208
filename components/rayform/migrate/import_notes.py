"""Keeps account of an import, so that nothing is dropped in silence."""

from typing import Any

from rayform.migrate.ray_file import Part, RayFile
from rayform.spec import Key
from rayform.spec.findings import dotted


class ImportNotes:
    def __init__(self, file: RayFile) -> None:
        self._file = file
        self._settled: set[Key] = set()
        self._remarks: list[tuple[int, Key, str]] = []

    def take(self, part: Part) -> Any:
        """Returns the part's value, and notes that the spec has taken it over."""
        self._settled.add(part.key)
        return part.value

    def remark(self, part: Part, text: str) -> None:
        self.take(part)
        self._remarks.append((self._file.document.line(part.key) or 1, part.key, text))

    def drop(self, part: Part, why: str) -> None:
        if part.value not in (None, "", [], {}):
            self.remark(part, f"left out: {why}")

    def remarks(self) -> list[str]:
        self._drop_the_rest(self._file.root)
        name = self._file.document.name
        ordered = sorted(dict.fromkeys(self._remarks), key=lambda each: each[0])
        return [f"{name}:{line}: {dotted(key)}: {text}" for line, key, text in ordered]

    def _drop_the_rest(self, part: Part) -> None:
        if part.key in self._settled:
            return
        if not part.key or any(key[: len(part.key)] == part.key for key in self._settled):
            for child in part.children():
                self._drop_the_rest(child)
        else:
            self.drop(part, "the spec has no such setting")

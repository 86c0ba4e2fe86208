"""Keeps account of an import: each part of the file is taken over, explained, or left to the user as a to-do."""

import re
from typing import Any

from rayform.migrate.ray_file import Part, RayFile
from rayform.spec import Key
from rayform.spec.findings import dotted


class ImportNotes:
    def __init__(self, file: RayFile) -> None:
        self._file = file
        self._settled: set[Key] = set()
        self._remarks: list[tuple[int, Key, str]] = []
        self._todos: dict[str, dict[str, None]] = {}

    def take(self, part: Part) -> Any:
        """Returns the part's value, and notes that the spec has taken it over."""
        self._settled.add(part.key)
        return part.value

    def remark(self, part: Part, text: str) -> None:
        """For a change that loses nothing which the owner's work needs."""
        self.take(part)
        self._remarks.append((self._file.document.line(part.key) or 1, part.key, text))

    def drop(self, part: Part, why: str) -> None:
        if part.value not in (None, "", [], {}):
            self.remark(part, f"left out: {why}")

    def todo(self, part: Part, text: str) -> None:
        """For anything else. `check` fails on the new spec until the user has seen to it."""
        self.take(part)
        if text not in self._todos:
            self.remark(part, f"to do: {text}")
        self._todos.setdefault(text, {})[dotted(part.key)] = None

    def finish(self) -> tuple[list[str], list[str]]:
        """Returns the to-dos and the remarks."""
        self._see_to_the_rest(self._file.root)
        name = self._file.document.name
        ordered = sorted(dict.fromkeys(self._remarks), key=lambda each: each[0])
        todos = [f"{_as_a_sentence(text)} ({', '.join(keys)} in the Ray file)." for text, keys in self._todos.items()]
        return todos, [f"{name}:{line}: {dotted(key)}: {text}" for line, key, text in ordered]

    def _see_to_the_rest(self, part: Part) -> None:
        if part.key in self._settled:
            return
        if not part.key or any(key[: len(part.key)] == part.key for key in self._settled):
            for child in part.children():
                self._see_to_the_rest(child)
        elif any(leaf.text for leaf in part.leaves()):
            self.todo(
                part, f"a spec has no setting like {part.name}, so it was left out; check that you can do without it"
            )


def _as_a_sentence(text: str) -> str:
    """A name keeps its spelling."""
    return text[0].upper() + text[1:] if re.match(r"(?!rayform)[a-z]+ ", text) else text

"""Mistakes in a spec, gathered so that the user sees them all at once."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

Key = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    key: Key
    message: str
    """The cause, then the mend."""
    place: str = ""
    """The file, with the line where it is known."""

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.place, dotted(self.key), self.message]))


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).removeprefix(".")


class SpecError(Exception):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(dict.fromkeys(problems))
        count = "1 problem" if len(self.problems) == 1 else f"{len(self.problems)} problems"
        super().__init__("\n  ".join([f"the spec has {count}:", *map(str, self.problems)]))


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A question that names the closest choice, or "" if none is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    closest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"did you mean {by_lower_case[closest[0]]}?" if closest else ""

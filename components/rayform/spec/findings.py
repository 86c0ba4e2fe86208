"""What rayform has to say about a spec, a Ray cluster file or an account."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Key = tuple[str | int, ...]
Severity = Literal["error", "warning", "ok"]


@dataclass(frozen=True)
class Finding:
    """One thing that a check found. It quotes the value that it is about, unless that could be a credential."""

    key: Key
    cause: str
    fix: str = ""
    """Empty where the cause already says what to write."""
    severity: Severity = "error"
    """An error will fail or do harm. Only `rayform doctor` also reports what is ok."""
    file: str = ""
    line: int | None = None

    @property
    def message(self) -> str:
        return "; ".join(filter(None, [self.cause, self.fix]))

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(filter(None, [place, dotted(self.key), self.message]))


def error(key: Key, cause: str, fix: str) -> Finding:
    return Finding(key, cause, fix)


def warning(key: Key, cause: str, fix: str) -> Finding:
    return Finding(key, cause, fix, "warning")


class InvalidValueError(ValueError):
    """Raised by code that checks one value and does not know its key. The caller makes a finding of it."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__("; ".join(filter(None, [cause, fix])))
        self.cause, self.fix = cause, fix


def finding_from(key: Key, raised: ValueError) -> Finding:
    return (
        Finding(key, raised.cause, raised.fix) if isinstance(raised, InvalidValueError) else Finding(key, str(raised))
    )


class SpecError(Exception):
    """Holds all of a spec's mistakes, so that the user sees them at once."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(dict.fromkeys(findings))
        count = "1 problem" if len(self.findings) == 1 else f"{len(self.findings)} problems"
        super().__init__("\n  ".join([f"the spec has {count}:", *map(str, self.findings)]))


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).removeprefix(".")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A question that names the closest choice, or "" if none is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    closest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"did you mean {by_lower_case[closest[0]]}?" if closest else ""

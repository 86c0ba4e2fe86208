"""What `rayform check` reports. A finding never quotes a value that could be a credential."""

from dataclasses import dataclass
from typing import Literal

from rayform.spec import Key


@dataclass(frozen=True)
class Finding:
    severity: Literal["error", "warning"]
    """An error will fail or do harm."""
    key: Key
    consequence: str
    mend: str


def error(key: Key, consequence: str, mend: str) -> Finding:
    return Finding("error", key, consequence, mend)


def warning(key: Key, consequence: str, mend: str) -> Finding:
    return Finding("warning", key, consequence, mend)

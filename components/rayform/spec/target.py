"""The base of each target's section of the spec, such as `aws`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from rayform.spec.findings import Finding
from rayform.spec.values import Model


@dataclass(frozen=True)
class DigestSlots:
    """Which of a section's keys have a fixed position in the digests of format 1. Never add to these."""

    location: tuple[str | None, ...] = (None, None, None, None)
    identity: tuple[str | None, ...] = (None, None)
    """Keys under `identity`, without their `head_` or `worker_`."""


class TargetSettings(Model):
    STORAGE_FORM: ClassVar[tuple[str, str]]
    """A pattern for a `storage` of the user's own, and its description."""
    DIGEST_SLOTS: ClassVar[DigestSlots] = DigestSlots()
    USES_THE_LAUNCHERS_PYTHON: ClassVar[bool] = False

    def findings(self) -> Iterator[Finding]:
        """Mistakes that span several keys of the section."""
        return iter(())

    @staticmethod
    def has_fixed_image(group: Mapping[str, Any]) -> bool:
        """Whether the group, as plain data, names its exact machine image."""
        return False

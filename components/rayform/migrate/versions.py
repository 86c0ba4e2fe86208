"""Works out which Python and which Ray a file ran on, from its commands and images."""

import re
from dataclasses import dataclass, field

from packaging.specifiers import InvalidSpecifier

from rayform.core.versions import DEFAULT_PYTHON, OLDEST_RAY, WITH_WHEELS, launcher_ray_version, newest_ray
from rayform.migrate.import_notes import ImportNotes
from rayform.migrate.ray_file import Part

HINTED, IMPLIED, STATED = range(3)
"""How sure a sign of a version is. Of equally sure ones, the last counts."""
_OLDEST_PYTHON = min(WITH_WHEELS)


@dataclass
class ImpliedVersions:
    notes: ImportNotes
    _pythons: list[tuple[int, str, Part]] = field(default_factory=list)
    _rays: list[tuple[int, str, Part]] = field(default_factory=list)

    def python(self, text: str, part: Part, sureness: int) -> None:
        """Takes 3.12, 3.12.4 or 312."""
        if found := re.match(r"3\.?(\d\d?)(?!\d)", text):
            self._pythons.append((sureness, f"3.{found[1]}", part))

    def ray(self, specifier: str, part: Part, sureness: int = STATED) -> None:
        if specifier not in ("", "nightly") and "$" not in specifier:
            self._rays.append((sureness, specifier, part))

    @property
    def knows_ray(self) -> bool:
        return bool(self._rays)

    def choose(self) -> tuple[str | None, str]:
        """Returns the Python, if the file implies one, and the Ray. Each is the nearest that nodes can have."""
        python = self._choose_python()
        wheels = WITH_WHEELS.get(python or DEFAULT_PYTHON, "")
        if not self._rays:
            return python, newest_ray(wheels) or launcher_ray_version()
        _, specifier, part = max(reversed(self._rays), key=lambda each: each[0])
        try:
            ray = newest_ray(specifier, wheels) or newest_ray(specifier)
        except InvalidSpecifier:
            ray = None
        if not ray:
            is_too_new = re.search(r"=(3|2\.(6[2-9]|[7-9]\d))\b", specifier) and "<" not in specifier
            ray = newest_ray(wheels if is_too_new else f"~={OLDEST_RAY}") or launcher_ray_version()
            self.notes.todo(
                part,
                f"the file ran ray{specifier}, but nodes can have {OLDEST_RAY} to {launcher_ray_version()}; check that"
                f" your code and packages work with {ray}",
            )
        return python, ray

    def _choose_python(self) -> str | None:
        if not self._pythons:
            return None
        _, python, part = max(reversed(self._pythons), key=lambda each: each[0])
        if python in WITH_WHEELS:
            return python
        nearest = _OLDEST_PYTHON if int(python[2:]) < int(_OLDEST_PYTHON[2:]) else max(WITH_WHEELS)
        cause = f"the file ran Python {python}, which nodes cannot have"
        self.notes.todo(part, f"{cause}; check that your code and packages work with {nearest}")
        return nearest

"""The versions of Ray and Python that nodes can have."""

from dataclasses import dataclass
from importlib.metadata import version

from packaging.specifiers import SpecifierSet
from packaging.version import Version

DEFAULT_PYTHON = "3.11"
OLDEST_RAY = "2.52.0"
"""The first with tokens."""
WITH_WHEELS = {"3.10": "<2.61", "3.11": "", "3.12": "", "3.13": "", "3.14": ">=2.55"}
"""For each Python, the versions of Ray that have a wheel for it."""

_LAST_PATCHES = {"2.52": 1, "2.53": 0, "2.54": 1, "2.55": 1, "2.56": 1, "2.57": 1, "2.58": 2, "2.59": 0, "2.60": 1}


@dataclass(frozen=True)
class Versions:
    ray: str
    """What a new cluster gets."""
    rays: str
    """A specifier for all that would do. A running cluster keeps its Ray if that is among them."""
    python: str
    """Empty where it is that of the image or of the launcher."""


def launcher_ray_version() -> str:
    """The Ray that is installed beside rayform. No node gets a newer one."""
    return version("ray")


def supported_rays() -> list[str]:
    """Newest first."""
    launcher = Version(launcher_ray_version())
    last = _LAST_PATCHES | {f"{launcher.major}.{launcher.minor}": launcher.micro}
    known = {Version(f"{minor}.{patch}") for minor, count in last.items() for patch in range(count + 1)}
    return [str(each) for each in sorted(known | {launcher}, reverse=True) if each <= launcher]


def newest_ray(*specifiers: str) -> str | None:
    allowed = SpecifierSet(",".join(specifiers))
    return next((each for each in supported_rays() if allowed.contains(each, prereleases=True)), None)


def minor_of(python: str) -> str:
    return ".".join(python.split(".")[:2])

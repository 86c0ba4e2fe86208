"""The clouds whose hand-written Ray files we can read."""

from collections.abc import Callable

from rayform.migrate.ray_file import Cloud, Part, RayFile
from rayform.spec import Document


def _aws() -> Cloud:
    from rayform.migrate import aws

    return aws


def _gcp() -> Cloud:
    from rayform.migrate import gcp

    return gcp


CLOUDS: dict[str, Callable[[], Cloud]] = {"aws": _aws, "gcp": _gcp}
"""By Ray's name for the provider, which is also the target's."""


def read_ray_file(document: Document) -> RayFile:
    provider = Part((), document.data)["provider"]
    name = provider["type"].text
    if name == "external":  # Such as the subclass that rayform's own YAML names.
        name = next((each for each in CLOUDS if each in provider["module"].text.lower()), name)
    return RayFile(document, name, CLOUDS[name]() if name in CLOUDS else None)

"""Names that fit GCP's limits."""

import re

from rayform.render.names import shortened

# Google's own images are public, and nobody else may change who reads them.
_PUBLIC_PROJECTS = ("deeplearning-platform-release", "vertex-ai", "cloudrun", "google-containers", "google-samples")
_GCR_LOCATIONS = {"gcr.io": "us", "us.gcr.io": "us", "eu.gcr.io": "europe", "asia.gcr.io": "asia"}


def account_id(cluster: str, kind: str) -> str:
    return f"{shortened(cluster, 23)}-{kind}"


def resource_name(cluster: str, part: str) -> str:
    return shortened(f"{cluster}-{part}".replace("_", "-"), 63)


def repository(image: str) -> tuple[str, str, str] | None:
    """The project, location and name of the private Artifact Registry repository that holds the image."""
    host, project, name, *_ = [*re.split(r"[/:@]", image), "", ""]
    if project in _PUBLIC_PROJECTS:
        return None
    if host.endswith("-docker.pkg.dev"):
        return project, host.removesuffix("-docker.pkg.dev"), name
    return (project, _GCR_LOCATIONS[host], host) if host in _GCR_LOCATIONS else None

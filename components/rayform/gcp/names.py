"""Names that fit GCP's limits."""

import re

from rayform.core.names import bucket_name, shortened

# Google's own images are public, and nobody else may change who reads them.
_PUBLIC_PROJECTS = ("deeplearning-platform-release", "vertex-ai", "cloudrun", "google-containers", "google-samples")
_PUBLIC_VM_IMAGES = re.compile(
    r"(almalinux|centos|cos|debian|fedora-coreos|opensuse|oracle-linux|rhel(-sap)?|rocky-linux(-accelerator)?"
    r"|suse(-byos|-sap)?|ubuntu-os(-gke|-pro)?)-cloud"
    r"|ubuntu-os-accelerator-images|deeplearning-platform-release|ml-images|click-to-deploy-images|.+-public"
)
_GCR_LOCATIONS = {"gcr.io": "us", "us.gcr.io": "us", "eu.gcr.io": "europe", "asia.gcr.io": "asia"}


def account_id(cluster: str, kind: str) -> str:
    return f"{shortened(cluster, 23)}-{kind}"


def resource_name(cluster: str, part: str) -> str:
    return shortened(f"{cluster}-{part}".replace("_", "-"), 63)


def bucket(cluster: str, project: str, region: str) -> str:
    """Names the cluster's bucket. Cloud Storage refuses a name with "google" in it."""
    return bucket_name(cluster, project, region).replace("google", "gcp")


def is_shared_image(vm_image: str, project: str) -> bool:
    """Whether a machine image belongs to another project, which is not one that is known to be public."""
    return vm_image.split("/")[1] != project and not is_public_image(vm_image)


def is_public_image(vm_image: str) -> bool:
    owner = re.search(r"projects/([^/]+)/", vm_image)
    return bool(owner and _PUBLIC_VM_IMAGES.fullmatch(owner[1]))


def repository(image: str) -> tuple[str, str, str] | None:
    """The project, location and name of the private Artifact Registry repository that holds the image."""
    host, project, name, *_ = [*re.split(r"[/:@]", image), "", ""]
    if project in _PUBLIC_PROJECTS:
        return None
    if host.endswith("-docker.pkg.dev"):
        return project, host.removesuffix("-docker.pkg.dev"), name
    return (project, _GCR_LOCATIONS[host], host) if host in _GCR_LOCATIONS else None

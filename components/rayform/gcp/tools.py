"""The programs that the launcher needs to reach Compute Engine nodes."""

from rayform.core.tools import SSH_TOOLS


def tools(through_iap: bool) -> dict[str, str]:
    fix = "install the Google Cloud CLI, or set gcp.ssh_from to connect without IAP"
    return SSH_TOOLS | ({"gcloud": fix} if through_iap else {})

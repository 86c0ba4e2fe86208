"""`rayform doctor` on GCP."""

from collections.abc import Iterator, Mapping

from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import AuthorizedSession
from requests import RequestException

from rayform.core.doctor import of_quota, of_tools, verdict
from rayform.core.quotas import needs_at_most
from rayform.gcp import credentials
from rayform.gcp.config import settings
from rayform.gcp.quotas import quotas_used
from rayform.gcp.tools import tools
from rayform.launch.request import ProviderSettings
from rayform.spec import ClusterSpec, Finding

_UNITS = {
    "CPUS": "vCPUs",
    "GPUS": "GPUs",
    "SSD": "GB of disk",
    "ADDRESSES": "public addresses",
    "INSTANCES": "machines",
}


def examine(spec: ClusterSpec, provider: ProviderSettings) -> Iterator[Finding]:
    gcp = settings(spec)
    yield from of_tools(tools(through_iap=not gcp.ssh_from))
    try:
        session = AuthorizedSession(credentials.load(provider))
        project = f"https://compute.googleapis.com/compute/v1/projects/{gcp.project}"
        limits = _limits(session, f"{project}/regions/{gcp.region}")
    except (GoogleAuthError, RequestException) as error:
        yield verdict("error", "credentials", str(error))
        return
    yield verdict("ok", "credentials", f"can read the project {gcp.project}")
    try:
        limits = _limits(session, project) | limits
    except (GoogleAuthError, RequestException) as error:
        yield verdict("warning", "quotas for all regions", f"could not be read: {error}")
    yield from of_quotas(spec, limits)


def _limits(session: AuthorizedSession, url: str) -> dict[str, float]:
    answer = session.get(url, timeout=60)
    answer.raise_for_status()
    return {each["metric"]: each["limit"] for each in answer.json().get("quotas", [])}


def of_quotas(spec: ClusterSpec, limits: Mapping[str, float]) -> Iterator[Finding]:
    """Compares the spec's needs with `limits`, which holds the region's quotas and the project's."""
    for metric, needed in needs_at_most(spec, lambda choice: quotas_used(spec, choice, limits)).items():
        unit = next(unit for word, unit in _UNITS.items() if word in metric)
        if metric in limits:
            yield of_quota(metric, needed, limits[metric], unit)
        elif metric.endswith(("CPUS", "GPUS")):
            # The newer series and GPUs have limits that this API does not list.
            yield verdict("warning", f"quota {metric}", f"needs {needed} {unit}; the region lists no such limit")

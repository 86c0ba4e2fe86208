"""`rayform doctor` on GCP."""

from collections.abc import Iterator, Mapping

from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import AuthorizedSession
from requests import RequestException

from rayform.core.doctor import needs_at_most, of_quota, of_tools, verdict
from rayform.core.machines import Choice
from rayform.gcp import credentials
from rayform.gcp.catalog import Series, boot_disk_type, known_machine
from rayform.gcp.config import equipped, settings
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
    for metric, needed in needs_at_most(spec, lambda choice: _quotas_used(spec, choice, limits)).items():
        unit = next(unit for word, unit in _UNITS.items() if word in metric)
        if metric in limits:
            yield of_quota(metric, needed, limits[metric], unit)
        elif metric.endswith(("CPUS", "GPUS")):
            # The newer series and GPUs have limits that this API does not list.
            yield verdict("warning", f"quota {metric}", f"needs {needed} {unit}; the region lists no such limit")


def _quotas_used(spec: ClusterSpec, choice: Choice, limits: Mapping[str, float]) -> dict[str, int]:
    """What one node counts against each quota."""
    group = spec.groups[choice.group]
    used = {"INSTANCES": 1, "IN_USE_ADDRESSES": int(not settings(spec).network.private)}
    if boot_disk_type(choice.machine) == "pd-balanced":
        used["SSD_TOTAL_GB"] = group.disk_gb
    if not (plain := known_machine(choice.machine)):
        return used

    def counted_by(usual: str, for_spot: str) -> str:
        # Spot machines count as others do until the project is granted a quota for them.
        return for_spot if choice.spot and limits.get(for_spot) else usual

    machine, series = equipped(plain, group), Series.of(choice.machine).name.upper()
    cpus = "CPUS" if series in ("E2", "F1", "G1", "N1") else f"{series}_CPUS"
    gpus = f"NVIDIA_{machine.gpu_model.replace('-80G', '-80GB').replace('-', '_')}_GPUS"
    return used | {
        counted_by(cpus, "PREEMPTIBLE_CPUS"): machine.cpus,
        "CPUS_ALL_REGIONS": machine.cpus,
        counted_by(gpus, f"PREEMPTIBLE_{gpus}"): machine.gpus,
        "GPUS_ALL_REGIONS": machine.gpus,
    }

"""`rayform doctor` on GCP."""

from collections.abc import Iterator, Mapping
from typing import Any

from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import AuthorizedSession
from requests import RequestException

from rayform.daily.doctor import Verdict, of_quota, of_tools, vcpus_at_most
from rayform.gcp import credentials
from rayform.gcp.catalog import known_machine
from rayform.gcp.config import settings
from rayform.gcp.tools import tools
from rayform.render.model import Choice
from rayform.spec import ClusterSpec


def examine(spec: ClusterSpec, provider: Mapping[str, Any]) -> Iterator[Verdict]:
    gcp = settings(spec)
    yield from of_tools(tools(through_iap=not gcp.ssh_from))
    try:
        session = AuthorizedSession(credentials.load(dict(provider)))
        url = f"https://compute.googleapis.com/compute/v1/projects/{gcp.project}/regions/{gcp.region}"
        answer = session.get(url, timeout=60)
        answer.raise_for_status()
    except (GoogleAuthError, RequestException) as error:
        yield Verdict("failed", "credentials", str(error))
        return
    yield Verdict("ok", "credentials", f"can read the project {gcp.project}")
    yield from of_quotas(spec, {each["metric"]: each["limit"] for each in answer.json().get("quotas", [])})


def of_quotas(spec: ClusterSpec, limits: Mapping[str, float]) -> Iterator[Verdict]:
    def quota_of(choice: Choice) -> tuple[str, int] | None:
        series = choice.machine.split("-")[0].upper()
        metric = "CPUS" if series in ("E2", "N1") else f"{series}_CPUS"
        # Spot machines count as others do until the project is granted a quota for them.
        if choice.spot and limits.get("PREEMPTIBLE_CPUS"):
            metric = "PREEMPTIBLE_CPUS"
        machine = known_machine(choice.machine)
        return (metric, machine.cpus) if machine else None

    for metric, needed in vcpus_at_most(spec, quota_of).items():
        if metric in limits:
            yield of_quota(metric, needed, limits[metric])
        else:
            yield Verdict("warning", f"quota {metric}", f"needs {needed} vCPUs; the region lists no such limit")

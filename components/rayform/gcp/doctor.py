"""`rayform doctor` on GCP."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import AuthorizedSession
from requests import RequestException

from rayform.core.doctor import Quota, of_quota, of_tools, verdict
from rayform.core.machines import choices
from rayform.core.quotas import needs_at_most
from rayform.gcp import credentials
from rayform.gcp.config import settings
from rayform.gcp.quotas import quotas_used
from rayform.gcp.tools import tools
from rayform.launch.request import ProviderSettings
from rayform.node.clouds.gcp_api import ALIVE, Api, GcpError, Instances
from rayform.spec import ClusterSpec, Finding

# For each metric without its PREEMPTIBLE_: its name in words, and its unit.
_WORDS = {
    r"CPUS_ALL_REGIONS": ("CPUs in all regions", "vCPUs"),
    r"GPUS_ALL_REGIONS": ("GPUs in all regions", "GPUs"),
    r"CPUS": ("CPUs", "vCPUs"),
    r"(\w+)_CPUS": (r"\1 CPUs", "vCPUs"),
    r"NVIDIA_(\w+)_GPUS": (r"NVIDIA \1 GPUs", "GPUs"),
    r"SSD_TOTAL_GB": ("persistent SSD disks", "GB"),
    r"LOCAL_SSD_\w*GB": ("local SSDs", "GB"),
    r"IN_USE_ADDRESSES": ("external IP addresses", "addresses"),
    r"INSTANCES": ("VM instances", "machines"),
}


def examine(spec: ClusterSpec, cluster: str, provider: ProviderSettings) -> Iterator[Finding]:
    gcp = settings(spec)
    yield from of_tools(tools(through_iap=not gcp.ssh_from))
    try:
        signed_in = credentials.load(provider)
        session = AuthorizedSession(signed_in)
        project = f"https://compute.googleapis.com/compute/v1/projects/{gcp.project}"
        quotas = _quotas(session, f"{project}/regions/{gcp.region}")
        instances = Instances(Api(signed_in), gcp.project, gcp.zone).of_cluster(cluster)
    except (GoogleAuthError, RequestException, GcpError) as error:
        yield verdict("error", "credentials", str(error))
        return
    yield verdict("ok", "credentials", f"can read the project {gcp.project}")
    try:
        quotas = _quotas(session, project) | quotas
    except (GoogleAuthError, RequestException) as error:
        yield verdict("warning", "quotas for all regions", f"could not be read: {error}")
    own = [each["labels"].get("ray-user-node-type", "") for each in instances if each["status"] in ALIVE]
    yield from of_quotas(spec, quotas, own)


def _quotas(session: AuthorizedSession, url: str) -> dict[str, dict[str, Any]]:
    answer = session.get(url, timeout=60)
    answer.raise_for_status()
    return {each["metric"]: each for each in answer.json().get("quotas", [])}


def of_quotas(
    spec: ClusterSpec, quotas: Mapping[str, Mapping[str, Any]], own_nodes: Sequence[str]
) -> Iterator[Finding]:
    """Takes the quotas as Google lists them, and the node types of the cluster's running nodes."""
    limits, own = {metric: each["limit"] for metric, each in quotas.items()}, Counter[str]()
    for choice in choices(spec):
        for _ in range(own_nodes.count(choice.name)):
            own.update(quotas_used(spec, choice, limits))
    for metric, needed in needs_at_most(spec, lambda choice: quotas_used(spec, choice, limits)).items():
        name, unit = _in_words(metric)
        if metric in quotas:
            others = max(0, quotas[metric].get("usage", 0) - own[metric])
            yield of_quota(name, needed, Quota(limits[metric], others), unit)
        elif metric.endswith(("CPUS", "GPUS")):
            # The newer series and GPUs have limits that this API does not list.
            fix = "look it up in the console, under IAM & Admin, Quotas"
            yield verdict("warning", f"quota for {name}", f"needs {needed} {unit}; the region lists no such limit", fix)


def _in_words(metric: str) -> tuple[str, str]:
    plain = metric.removeprefix("PREEMPTIBLE_")
    name, unit = next(
        (found.expand(name), unit) for key, (name, unit) in _WORDS.items() if (found := re.fullmatch(key, plain))
    )
    return f"{'spot ' * (plain != metric)}{name.replace('_', ' ')} ({metric})", unit

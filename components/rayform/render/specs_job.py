"""The spec's `job`, and the places for a cluster's history, as the head is told of them."""

from rayform.core.names import digest
from rayform.core.plan import Contents
from rayform.node.agent.shutdown_clock import DEBUGGING_TIME
from rayform.node.messages import Fingerprint, SpecsJob
from rayform.spec import HEAD, ClusterSpec


def specs_job(spec: ClusterSpec, contents: Contents, fingerprint: Fingerprint) -> SpecsJob | None:
    if not spec.job:
        return None
    return SpecsJob(
        run=spec.job.run,
        retries=spec.job.retries,
        ends_the_cluster=spec.job.then == "shutdown",
        key=digest([spec.job.run, dict(contents.files), fingerprint.software[HEAD].environment]),
        start_within=spec.launch_timeout + DEBUGGING_TIME,
    )


def jobs_url(spec: ClusterSpec, cluster: str, storage_url: str | None, records_url: str | None) -> str | None:
    """Only a spec with a job writes into the storage, as whatever is there makes destroy keep it."""
    if spec.job and storage_url:
        return f"{storage_url}/rayform-jobs/{cluster}"
    return records_url and f"{records_url}/jobs"

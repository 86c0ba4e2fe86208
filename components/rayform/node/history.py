"""What a cluster leaves behind for the daily commands: why it ended, and its jobs with their output."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel

from .buckets import Bucket
from .jobs import JobSummary

LIFE = "life.json"
SUMMARIES = "summaries"


class Life(BaseModel):
    """A head saves one when it starts, and again as it ends the cluster."""

    ended: float | None = None
    because: str = ""
    job_succeeded: bool = False
    """Whether it ended because the spec's job had succeeded."""
    dollars: float | None = None
    """What the stack's cluster had cost by then, over all of its lives."""

    @classmethod
    def ended_by(cls, job: JobSummary, now: float) -> Life:
        return cls(ended=now, because=f"its job {job.name} {job.outcome}", job_succeeded=job.state == "SUCCEEDED")


def output_key(job: JobSummary) -> str:
    return f"output/{_stem(job)}.log"


def _stem(job: JobSummary) -> str:
    """A later cluster may have a job of the same name."""
    return f"{job.start:.0f}-{quote(job.name, safe='')[:150]}"


class JobArchive:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket, self._saved = bucket, set(bucket.sizes(f"{SUMMARIES}/"))

    def save(self, jobs: Iterable[JobSummary], rays_logs: Path) -> None:
        """Saves those that have ended. The output goes first, so a job that is listed has it."""
        for job in jobs:
            key, output = f"{SUMMARIES}/{_stem(job)}.json", rays_logs / f"job-driver-{job.name}.log"
            if job.has_ended and key not in self._saved:
                if output.is_file():
                    self._bucket.upload(output, output_key(job))
                self._bucket.write_text(key, job.model_dump_json())
                self._saved.add(key)

"""What rayform says and keeps about a Ray job, and when the spec's job is tried again. It needs no Ray."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

SPECS_JOB = "job"
"""On the command line, it stands for the latest attempt at the spec's job."""
ENDED = ("SUCCEEDED", "FAILED", "STOPPED")


class JobSummary(BaseModel):
    """It is saved in buckets, so it holds none of the job's variables, and no field is ever renamed."""

    name: str
    command: str
    state: str
    owner: str = ""
    start: float = 0
    end: float | None = None
    exit_status: int | None = None
    failure: str = ""
    """Ray's reason, if the command gave no status."""
    run: str = ""
    """For an attempt at the spec's job, the name of the first attempt."""
    retries_left: int = 0

    @classmethod
    def of(cls, name: str, record: Mapping[str, Any]) -> JobSummary:
        """Reads a record of Ray's Jobs API."""
        metadata, status = record.get("metadata") or {}, record.get("driver_exit_code")
        return cls(
            name=name,
            command=metadata.get("rayform/command") or record.get("entrypoint") or "",
            state=record["status"],
            owner=metadata.get("rayform/owner", ""),
            start=(record.get("start_time") or 0) / 1000,
            end=record["end_time"] / 1000 if record.get("end_time") else None,
            exit_status=status,
            failure=(record.get("message") or "")[-2000:] if record["status"] == "FAILED" and status is None else "",
            run=metadata.get("rayform/run", ""),
            retries_left=metadata.get("rayform/retries-left", 0),
        )

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED

    @property
    def is_tried_again(self) -> bool:
        return self.state == "FAILED" and self.retries_left > 0

    @property
    def shell_status(self) -> int:
        """What a command that waited for this job exits with."""
        status = self.exit_status or 1
        return 0 if self.state == "SUCCEEDED" else (128 - status if status < 0 else status) % 256 or 1

    @property
    def outcome(self) -> str:
        if self.state == "FAILED":
            return "failed" + (f" with status {self.shell_status}" if self.exit_status else "")
        return {"SUCCEEDED": "succeeded", "STOPPED": "was stopped"}.get(self.state, f"is {self.state.lower()}")

    def cut_short(self, because: str) -> JobSummary:
        """What it is once the cluster has ended."""
        ended = {"state": "STOPPED", "end": time.time(), "failure": f"The cluster ended because {because}."}
        return self if self.has_ended else self.model_copy(update=ended)


class Run(BaseModel):
    """One run of the spec's job, which is a first attempt and its retries."""

    name: str
    command: str
    retries: int
    owner: str = ""
    key: str = ""

    @staticmethod
    def new_name() -> str:
        return time.strftime(f"{SPECS_JOB}-%Y%m%d-%H%M%S", time.gmtime())

    def attempts(self, jobs: Iterable[JobSummary]) -> list[JobSummary]:
        return sorted((job for job in jobs if job.run == self.name), key=lambda job: -job.retries_left)

    def result(self, jobs: Iterable[JobSummary]) -> JobSummary | None:
        """The last attempt, once there will be no other."""
        return next((job for job in self.attempts(jobs) if job.has_ended and not job.is_tried_again), None)

    def due(self, jobs: list[JobSummary]) -> tuple[str, dict[str, str]] | None:
        """The name and the metadata of the attempt to submit now. It waits for any attempt of an earlier run."""
        if self.result(jobs) or any(job.run and not job.has_ended for job in jobs):
            return None
        made = len(self.attempts(jobs))
        metadata = {"command": self.command, "owner": self.owner, "run": self.name, "retries-left": self.retries - made}
        name = f"{self.name}-retry-{made}" if made else self.name
        return name, {f"rayform/{key}": str(value) for key, value in metadata.items()}

"""On the head of a batch job: runs the spec's job, and saves what `rayform jobs` and `logs` show afterwards."""

from __future__ import annotations

import contextlib
import os
import time

from ray.exceptions import RpcError

from ..buckets import Folder
from ..history import LIFE, JobArchive, Life
from ..jobs import JobSummary, Run
from ..ray_adapter.state import Ray
from . import run_folder
from .run_folder import RUN, SETTINGS, TEMP

_LOGS = TEMP / "session_latest/logs"


class BatchHistory:
    def __init__(self, ray: Ray) -> None:
        self._ray, self._jobs = ray, list[JobSummary]()
        self._archive = JobArchive(Folder((RUN / "jobs").read_text()))
        job, owner = SETTINGS.job, os.environ.get("SLURM_JOB_USER", "")
        self._run = Run(name=Run.new_name(), command=job["run"], retries=job["retries"], owner=owner) if job else None

    def step(self) -> None:
        with contextlib.suppress(RpcError, OSError):  # If Ray has died, the caller has its exit status to show.
            self._jobs = self._ray.jobs()
            self._save(self._jobs)
            if self._run and (due := self._run.due(self._jobs)):
                self._ray.submit(*due, self._run.command, from_home=False)
            elif self._run and all(each.has_ended for each in self._jobs) and (result := self._run.result(self._jobs)):
                self._finish(result)

    def close(self) -> None:
        self._save([each.cut_short("the Slurm job ended") for each in self._jobs])

    def _save(self, jobs: list[JobSummary]) -> None:
        with contextlib.suppress(OSError):  # A full quota must not end the cluster.
            self._archive.save(jobs, _LOGS)

    def _finish(self, result: JobSummary) -> None:
        """Hands the job's output and status to the batch script, whose own they become."""
        assert SETTINGS.job
        output = _LOGS / f"job-driver-{result.name}.log"
        if SETTINGS.job["then"] == "shutdown":
            with contextlib.suppress(OSError):
                Folder(str(RUN)).upload(output, "job-output")
                life = Life.ended_by(result, time.time())
                Folder((RUN / "records").read_text()).write_text(LIFE, life.model_dump_json())
            run_folder.write("job-status", str(result.shell_status))
        self._run = None

"""Keeps the records of submitted jobs on the disk, and gives them to a Ray that has been started again."""

import contextlib
import shutil
import time
from pathlib import Path

from pydantic import BaseModel

from .. import atomic, paths
from ..jobs import ENDED, JobSummary
from ..ray_adapter.processes import head_processes
from ..ray_adapter.state import JobRecord, Ray

_FILE = "jobs.json"


class _Saved(BaseModel):
    logs: Path
    """The log folder of the Ray that ran them."""
    jobs: dict[str, JobRecord] = {}


def latest() -> tuple[Path, list[JobSummary]]:
    """The jobs and the folder with their output: from Ray if it answers, and otherwise as they were last saved."""
    with contextlib.suppress(Exception):
        if head_processes():
            return paths.ray_logs(), Ray().jobs()
    file = paths.state(_FILE)
    saved = _Saved.model_validate_json(file.read_bytes()) if file.exists() else _Saved(logs=paths.ray_logs())
    return saved.logs, [JobSummary.of(name, record) for name, record in saved.jobs.items()]


class JobHistory:
    def __init__(self, ray: Ray) -> None:
        self._ray, self._saved = ray, _Saved(logs=paths.ray_logs().resolve())
        file = paths.state(_FILE)
        if file.exists() and (earlier := _Saved.model_validate_json(file.read_bytes())).logs != self._saved.logs:
            self._restore(earlier)

    def save(self) -> None:
        ids = self._ray.job_ids()
        ended = {id_: job for id_, job in self._saved.jobs.items() if id_ in ids and job["status"] in ENDED}
        now = _Saved(logs=self._saved.logs, jobs=ended | self._ray.job_records(ids - ended.keys()))
        if now != self._saved:
            with contextlib.suppress(OSError):  # The disk is full.
                atomic.write_text(paths.state(_FILE), now.model_dump_json())
                self._saved = now

    def _restore(self, earlier: _Saved) -> None:
        died: JobRecord = {
            "status": "FAILED",
            "message": "The job died when the head rebooted or its Ray stopped.",
            "end_time": int(time.time() * 1000),
        }
        for id_, job in earlier.jobs.items():
            self._ray.add_job_record(id_, job if job["status"] in ENDED else job | died)
        # A reboot has emptied /tmp, but a crash has not.
        for log in earlier.logs.glob("job-driver-*.log"):
            with contextlib.suppress(OSError):
                shutil.move(log, self._saved.logs)

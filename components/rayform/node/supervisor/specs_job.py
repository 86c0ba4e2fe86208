"""Runs the spec's `job` on a head. The launcher asks for a run, and the supervisor sees it through."""

from __future__ import annotations

import sys
import time

from .. import atomic, paths
from ..history import Life
from ..jobs import JobSummary, Run
from ..messages import RunAnswer, RunRequest, SpecsJob
from ..ray_adapter.state import Ray
from . import ending

_FILE = "run.json"
_SUBMITTED_WITHIN = 90


def wanted_run() -> Run | None:
    file = paths.state(_FILE)
    return Run.model_validate_json(file.read_bytes()) if file.exists() else None


def step(ray: Ray, job: SpecsJob, now: float) -> None:
    """Submits the attempt that is due, or begins to end the cluster."""
    run, jobs = wanted_run(), ray.jobs()
    if job.ends_the_cluster and all(each.has_ended for each in jobs) and (life := _end(run, job, jobs, now)):
        ending.begin(life)
    elif run and (due := run.due(jobs)):
        ray.submit(*due, run.command, from_home=True)


def _end(run: Run | None, job: SpecsJob, jobs: list[JobSummary], now: float) -> Life | None:
    if run and run.key == job.key and (result := run.result(jobs)):
        return Life.ended_by(result, now)
    # The `pulumi up` that should have asked for the run has failed, or Ray takes no jobs.
    waited = now - max(*map(paths.touched, ("started", "updated", _FILE)), *(each.end or 0 for each in jobs))
    return Life(ended=now, because="its job could not be started") if waited > job.start_within else None


def start(ray: Ray, request: RunRequest) -> RunAnswer:
    """Returns once the run's first attempt has been submitted, or waits behind an earlier run."""
    run = wanted_run()
    if run and run.key == request.key and not (request.again and run.result(ray.jobs())):
        is_new = False
    else:
        run, is_new = Run(name=Run.new_name(), **request.model_dump(exclude={"again"})), True
        atomic.write_text(paths.state(_FILE), run.model_dump_json())
    deadline = time.monotonic() + _SUBMITTED_WITHIN
    while not (attempts := run.attempts(jobs := ray.jobs())):
        if earlier := next((each for each in jobs if each.run and not each.has_ended), None):
            return RunAnswer(name=run.name, is_new=is_new, waits_for=earlier.name)
        if ending.under_way() or time.monotonic() > deadline:
            sys.exit("the job was not started" + ", as the cluster is ending" * bool(ending.under_way()))
        time.sleep(0.2)
    return RunAnswer(name=attempts[-1].name, is_new=is_new)


def main() -> None:
    print(start(Ray(), RunRequest.model_validate_json(sys.stdin.read())).model_dump_json())

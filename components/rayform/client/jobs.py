"""A cluster's jobs: from its head while that runs, and from what the head has saved."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from rayform.client.cluster import Cluster, NoHeadError
from rayform.client.jobs_api import JobsApi, open_jobs_api
from rayform.core.errors import LaunchError
from rayform.launch.process import say
from rayform.node.jobs import SPECS_JOB, JobSummary

T = TypeVar("T")

_RECONNECT_SECONDS = 10 * 60
_RETRY_COMES_WITHIN = 90


class NoSuchJobError(LaunchError):
    pass


@dataclass(frozen=True)
class Jobs:
    cluster: Cluster
    api: JobsApi | None
    no_head: NoHeadError | None = None

    def live(self) -> list[JobSummary]:
        return self.api.jobs() if self.api else []

    def all(self) -> list[JobSummary]:
        """Oldest first."""
        live = self.live()
        try:
            saved = self.cluster.saved_jobs()
        except LaunchError as error:
            if not self.api:
                raise
            say(f"The jobs of earlier clusters are left out: {error}")
            saved = []
        if self.no_head and not saved:
            raise self.no_head
        return sorted({(job.name, job.start): job for job in saved + live}.values(), key=lambda job: job.start)

    def find(self, name: str) -> tuple[JobSummary, JobsApi | None]:
        """The newest job of that name, with the API if the running head has it."""
        if job := _newest(self.live(), name):
            return job, self.api
        if job := _newest(self.all(), name):
            return job, None
        raise self.no_head or NoSuchJobError(f"there is no job named {name}; `rayform jobs` lists them")

    def output(self, name: str) -> str:
        job, api = self.find(name)
        _refuse_driver(job, api)
        return api.output(job) if api else self.cluster.saved_output(job)

    def stop(self, name: str) -> JobSummary:
        """Returns the job once it has ended."""
        job, api = self.find(name)
        if api and not job.has_ended:
            _refuse_driver(job, api)
        while api and not job.has_ended:
            api.stop(job)  # Again each time, as Ray ignores it while the job's environment is being built.
            time.sleep(0.5)
            job, api = self.find(job.name)
        return job


@contextmanager
def open_jobs(cluster: Cluster) -> Iterator[Jobs]:
    with ExitStack() as stack:
        try:
            jobs = Jobs(cluster, stack.enter_context(open_jobs_api(cluster.head())))
        except NoHeadError as error:
            jobs = Jobs(cluster, None, error)
        yield jobs


def ask(cluster: Cluster, question: Callable[[Jobs], T]) -> T:
    """Asks once more if the first try fails, as the cluster may be ending just now."""
    try:
        with open_jobs(cluster) as jobs:
            return question(jobs)
    except LaunchError as error:
        if isinstance(error, NoHeadError | NoSuchJobError) or not _ends_soon(cluster):
            raise
    with open_jobs(cluster) as jobs:
        return question(jobs)


def _ends_soon(cluster: Cluster) -> bool:
    for _ in range(3 if cluster.urls.jobs else 0):
        try:
            cluster.head()
        except NoHeadError:
            return True
        time.sleep(2)
    return False


class Follower:
    """Writes a job's output until it ends, through lost connections, retries and the cluster's end."""

    def __init__(self, name: str, write: Callable[[str], None], last_lines: int | None = None) -> None:
        self.name, self._write, self._last_lines = name, write, last_lines
        self._written, self._in_touch = 0, 0.0

    def follow(self, cluster: Cluster, first: Jobs | None = None) -> JobSummary:
        """Returns the job's last attempt."""
        while True:
            try:
                with ExitStack() as stack:
                    jobs, first = first or stack.enter_context(open_jobs(cluster)), None
                    return self._follow(jobs)
            except (NoHeadError, NoSuchJobError):
                raise
            except (LaunchError, OSError, RuntimeError) as error:
                if isinstance(error, BrokenPipeError):
                    raise
                if not self._in_touch and _ends_soon(cluster):
                    continue
                if not self._in_touch or time.monotonic() - self._in_touch > _RECONNECT_SECONDS:
                    raise LaunchError(f"lost touch with {self.name}, which may still be running: {error}") from None
                time.sleep(2)

    def _follow(self, jobs: Jobs) -> JobSummary:
        while True:
            job, api = jobs.find(self.name)
            self.name, self._in_touch = job.name, time.monotonic()
            _refuse_driver(job, api)
            if self._last_lines is not None:
                so_far = jobs.output(job.name)
                self._written, self._last_lines = len(so_far) - len(tail(so_far, self._last_lines)), None
            writer = self._writer()
            if api and not job.has_ended:
                try:
                    api.stream(job, writer)
                finally:
                    self._in_touch = time.monotonic()
                time.sleep(0.1)
                continue
            writer(api.output(job) if api else jobs.cluster.saved_output(job))
            if not (retry := job.is_tried_again and _next_attempt(jobs, job)):
                return job
            say(f"{job.name} {job.outcome}, and is tried again as {retry.name}")
            self.name, self._written = retry.name, 0

    def _writer(self) -> Callable[[str], None]:
        """Takes the output from its start, and passes on what has not been written yet."""
        seen = 0

        def write(text: str) -> None:
            nonlocal seen
            new, seen = text[max(0, self._written - seen) :], seen + len(text)
            self._write(new)
            self._written += len(new)

        return write


def tail(text: str, lines: int | None) -> str:
    return text if lines is None else "".join(text.splitlines(keepends=True)[-lines:] if lines else [])


def _next_attempt(jobs: Jobs, job: JobSummary) -> JobSummary | None:
    deadline = time.monotonic() + _RETRY_COMES_WITHIN
    while True:
        listed = jobs.live() or jobs.all()
        found = next(
            (each for each in listed if (each.run, each.retries_left) == (job.run, job.retries_left - 1)), None
        )
        if found or not jobs.api or time.monotonic() > deadline:
            return found
        time.sleep(0.5)


def _newest(jobs: Iterable[JobSummary], name: str) -> JobSummary | None:
    named = [job for job in jobs if job.name == name or (name == SPECS_JOB and job.run)]
    return max(named, key=lambda job: job.start, default=None)


def _refuse_driver(job: JobSummary, api: JobsApi | None) -> None:
    if api and not job.owner and api.is_driver(job):
        raise NoSuchJobError(f"{job.name} was started in a shell or a notebook; see its output and stop it there")

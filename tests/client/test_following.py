"""`rayform logs --follow`, against a head that does what each test says."""

import contextlib

import pytest

from rayform.client import jobs as module
from rayform.client.cluster import NoHeadError, Urls
from rayform.client.jobs import Follower
from rayform.client.jobs_api import JobsApiError
from rayform.node.jobs import JobSummary

pytestmark = pytest.mark.daily


def job(state, name="job-1", **more):
    return JobSummary(name=name, command="x", state=state, owner="me", run="job-1", **more)


class Head:
    """Also stands in for its cluster. Each call of `stream` plays the next step."""

    urls = Urls(None, "records", "jobs")

    def __init__(self, monkeypatch, *steps):
        self.steps, self.live, self.saved, self.text, self.is_up = iter(steps), [job("RUNNING")], [], {}, True
        monkeypatch.setattr(module, "open_jobs_api", contextlib.nullcontext)
        monkeypatch.setattr(module.time, "sleep", lambda seconds: None)

    def head(self):
        if not self.is_up:
            raise NoHeadError("no head", None)
        return self

    def jobs(self):
        return self.live

    def saved_jobs(self):
        return self.saved

    def output(self, job):
        return self.text[job.name]

    saved_output = output

    def stream(self, job, write):
        next(self.steps)(self, write)

    def follow(self, lines=None):
        written = []
        return Follower("job", written.append, lines).follow(self), "".join(written)


def breaks_after(text):
    def step(head, write):
        write(text)
        raise JobsApiError("the tunnel has closed")

    return step


def ends_the_cluster(head, write):
    head.is_up, head.saved, head.text = False, [job("FAILED", exit_status=3)], {"job-1": "a\nb\nc\n"}
    breaks_after("a\n")(head, write)


def test_each_line_comes_once_through_a_lost_connection_and_the_clusters_end(monkeypatch):
    ended, output = Head(monkeypatch, breaks_after("a\n"), breaks_after("a\nb\n"), ends_the_cluster).follow()
    assert (ended.shell_status, output) == (3, "a\nb\nc\n")


def test_it_can_begin_with_the_last_lines(monkeypatch):
    head = Head(monkeypatch, ends_the_cluster)
    head.text = {"job-1": "a\nb\n"}
    assert head.follow(lines=1)[1] == "b\nc\n"


def test_it_goes_on_to_the_retry_and_gives_that_ones_status(monkeypatch):
    def fails(head, write):
        head.live = [job("FAILED", retries_left=1), job("SUCCEEDED", "job-1-retry-1", start=9)]
        head.text = {"job-1": "first\n", "job-1-retry-1": "second\n"}

    ended, output = Head(monkeypatch, fails).follow()
    assert (ended.shell_status, output) == (0, "first\nsecond\n")


def test_a_head_that_vanishes_is_never_taken_for_a_success(monkeypatch):
    def vanishes(head, write):
        head.is_up, head.saved = False, [job("SUCCEEDED", "job-0")]
        breaks_after("")(head, write)

    with pytest.raises(NoHeadError):
        Head(monkeypatch, vanishes).follow()

"""The spec's job on a head, with a Ray whose jobs end as each test says."""

import json
from types import SimpleNamespace

import pytest

from rayform.node import paths
from rayform.node.history import Life
from rayform.node.jobs import JobSummary
from rayform.node.messages import RunRequest, SpecsJob
from rayform.node.supervisor import autoscaler, end_cluster, ending, specs_job
from tests.specs import LOCAL, config_of

pytestmark = pytest.mark.daily


class Head:
    def __init__(self, monkeypatch):
        self.records, self.job = {}, SpecsJob(run="x", retries=1, ends_the_cluster=True, key="one", start_within=600)
        monkeypatch.setattr(ending, "_in_memory", [])
        monkeypatch.setattr(specs_job.Run, "new_name", iter(["a", "b"]).__next__)
        monkeypatch.setattr(specs_job.time, "sleep", lambda seconds: self.step())
        paths.state().mkdir()
        paths.state("started").touch()

    def jobs(self):
        return [JobSummary.of(name, record) for name, record in self.records.items()]

    def submit(self, name, metadata, command, from_home):
        self.records[name] = {"status": "RUNNING", "metadata": metadata}

    def ask(self, again=False):
        return specs_job.start(self, RunRequest(command="x", retries=1, owner="me", key=self.job.key, again=again))

    def step(self, seconds=1, **states):
        """Returns why the cluster ends, if it does."""
        for name, state in states.items():
            self.records[name.replace("_", "-")]["status"] = state
        specs_job.step(self, self.job, paths.touched("started") + seconds)
        return (ending.under_way() or Life()).because


@pytest.fixture
def head(home, monkeypatch):
    return Head(monkeypatch)


def test_a_job_is_tried_as_often_as_the_spec_says_and_then_ends_the_cluster(head):
    head.ask()
    assert [head.step(9999), head.step(a="FAILED"), head.step()] == ["", "", ""]
    assert head.step(a_retry_1="FAILED") == "its job a-retry-1 failed"
    assert list(head.records) == ["a", "a-retry-1"]


def test_a_stopped_job_is_not_tried_again_and_somebody_elses_job_is_waited_for(head):
    head.ask()
    head.records["theirs"] = {"status": "RUNNING"}
    assert head.step(a="STOPPED") == ""
    assert head.step(theirs="SUCCEEDED") == "its job a was stopped"


def test_a_changed_job_waits_for_the_running_one_and_the_cluster_for_both(head):
    head.ask()
    head.job.key = "two"
    assert head.ask().waits_for == "a"
    assert (head.step(a="FAILED"), list(head.records)) == ("", ["a", "b"])
    assert head.step(b="SUCCEEDED") == "its job b succeeded"


def test_a_run_is_asked_for_again_only_once_it_has_ended(head):
    head.job.ends_the_cluster = False
    assert [head.ask().is_new, head.ask().is_new, head.ask(again=True).is_new] == [True, False, False]
    assert head.step(a="SUCCEEDED") == ""
    assert [head.ask().name, head.ask(again=True).name] == ["a", "b"]


def test_a_cluster_whose_job_nobody_starts_ends(head):
    assert [head.step(599), head.step(601)] == ["", "its job could not be started"]


@pytest.mark.parametrize("can_write", [True, False])
def test_the_output_is_saved_before_the_head_goes_which_it_does_in_any_case(head, home, monkeypatch, can_write):
    monkeypatch.setenv("RAY_TMPDIR", str(home))
    paths.ray_logs().mkdir(parents=True)
    (paths.ray_logs() / "job-driver-long.log").write_text("half way")
    paths.state("jobs.json").write_text(
        json.dumps({"logs": str(paths.ray_logs()), "jobs": {"long": {"status": "RUNNING"}}})
    )
    paths.ray_config().write_text(json.dumps(config_of(LOCAL, job="x", storage="~/results")))
    if not can_write:
        (home / "results").touch()
    at_the_end = []
    provider = SimpleNamespace(
        non_terminated_nodes=lambda tags: ["h"] * (tags["ray-node-type"] == "head"),
        terminate_nodes=lambda ids: at_the_end.extend(path.read_text() for path in home.glob("results/*/*/*/0-long.*")),
    )
    monkeypatch.setattr(end_cluster.providers, "for_config", lambda config: provider)
    monkeypatch.setattr(end_cluster.job_history, "head_processes", list)
    monkeypatch.setattr(autoscaler, "stop", list)
    monkeypatch.setattr(end_cluster.time, "sleep", lambda seconds: None)
    monkeypatch.setattr("sys.argv", ["end_cluster.py", "shutdown.after has passed"])
    end_cluster.main()
    life = Life.model_validate_json((home / ".rayform/train-dev/records/life.json").read_text())
    assert life.because == "shutdown.after has passed" + ", and the jobs' output could not be saved" * (not can_write)
    assert ("half way" in at_the_end, any('"STOPPED"' in text for text in at_the_end)) == (can_write, can_write)

"""The head's supervisor, with a Ray that reports what each test says."""

import json
import os
import resource
import signal
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from rayform.node import atomic, paths
from rayform.node.ledger import Billed
from rayform.node.messages import RayNode, StartingNode
from rayform.node.ray_adapter.state import RayState, Refusal
from rayform.node.supervisor import autoscaler, end_cluster, ending, steering
from rayform.node.supervisor.head import Supervisor, report
from rayform.node.supervisor.meter import Meter
from rayform.node.supervisor.stall_watch import STALLED_AFTER
from rayform.node.supervisor.steering import read_troubles
from tests.specs import config_of

STARTED = 1000
WORKERS = {"cpu": {"machine": ["c5.large", "c5a.large"], "min": 2, "max": 4}}


class Head:
    def __init__(self):
        self.reported, self.told, self.autoscaler_calls = {}, [], []
        self.jobs, self.machines, meter = {}, [], Meter()
        meter._provider = SimpleNamespace(billed=lambda: self.machines)
        self.supervisor = Supervisor(self, meter, STARTED)
        self.first, self.second = self.config()["metadata"]["rayform"]["groups"]["cpu"]["node_types"]

    def job_ids(self):
        return set(self.jobs)

    def job_records(self, ids):
        return {each: self.jobs[each] for each in ids}

    def add_job_record(self, id_, record):
        self.jobs[id_] = record

    def state(self, timeout):
        return RayState(**{"nodes": [], "starting": []} | self.reported)

    def tell_jobs(self, message):
        self.told.append(message)

    def config(self):
        return json.loads(paths.ray_config().read_text())

    def step(self, seconds=1, **reported):
        """Returns the limits that the autoscaler then has for the group's two machines."""
        self.reported = reported
        self.supervisor.step(STARTED + seconds, check_autoscaler=True)
        types = self.config()["available_node_types"]
        return [(types[name]["min_workers"], types[name]["max_workers"]) for name in (self.first, self.second)]


@pytest.fixture
def head(home, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(home))
    for folder in (paths.state(), paths.ray_logs(), paths.sent("files")):
        folder.mkdir(parents=True)
    paths.ray_config().write_text(json.dumps(config_of(workers=WORKERS, shutdown={"after": "1h"})))
    head = Head()
    for name in ("start", "stop"):
        monkeypatch.setattr(autoscaler, name, lambda name=name: head.autoscaler_calls.append(name))
    return head


def test_the_autoscaler_waits_until_a_new_config_allows_the_nodes_of_a_fallback_type(head, monkeypatch):
    nodes = [RayNode(id=name, instance=name, ip="", node_type=head.second) for name in "ab"]
    limits = []
    monkeypatch.setattr(steering.time, "sleep", lambda seconds: limits.append(head.step(nodes=nodes)))
    for _ in range(2):
        steering.wait_until_steered()
    assert limits == [[(0, 2), (2, 2)]]


def test_the_autoscaler_waits_however_long_the_supervisor_is_away_and_says_so_once(head, monkeypatch, capsys):
    slept = []

    def sleep(seconds):
        slept.append(seconds)
        if len(slept) == 100:
            head.step()

    monkeypatch.setattr(steering.time, "sleep", sleep)
    monkeypatch.setattr(steering.time, "monotonic", lambda: 10 * len(slept))
    steering.wait_until_steered()
    assert len(slept) == 100
    assert capsys.readouterr().err.count("waiting for rayform's supervisor") == 1


def test_machines_of_a_fallback_type_stay_while_a_new_ray_does_not_know_them_yet(head):
    head.machines = [Billed(name, head.second, "", STARTED) for name in "ab"]
    head.machines.append(Billed("ended", head.second, "", STARTED, end=STARTED))
    assert head.step() == [(0, 2), (2, 2)]
    assert head.step(report_version=1, starting=[StartingNode(id="a", node_type=head.second)]) == [(1, 3), (1, 1)]


def test_a_refused_machine_gives_way_to_the_next_until_a_node_joins(head):
    assert head.step() == [(2, 4), (0, 0)]
    refusals = frozenset([Refusal(head.first, "InsufficientInstanceCapacity", STARTED + 2)])
    assert head.step(2, refusals=refusals) == [(0, 0), (2, 4)]
    assert read_troubles()["cpu"].refusals == {head.first: "InsufficientInstanceCapacity"}

    joined = [RayNode(id="a", instance="i-1", node_type=head.second, ip="")]
    assert head.step(3, refusals=refusals, nodes=joined) == [(0, 0), (2, 4)]
    assert read_troubles() == {}


def test_a_refusal_from_before_an_update_counts_for_nothing(head):
    assert head.step(refusals=frozenset([Refusal(head.first, "VcpuLimitExceeded", STARTED - 1)])) == [(2, 4), (0, 0)]
    assert read_troubles() == {}


def test_a_group_whose_first_node_cannot_join_is_paused_and_the_jobs_are_told(head):
    line = f"ALLOCATED->RAY_INSTALL_FAILED (id=a, type={head.first}, cloud_instance_id=i-1, ray_id=): no GPU\n"
    (paths.ray_logs() / "monitor.log").write_text(line)
    assert head.step() == [(0, 0), (0, 0)]
    assert read_troubles()["cpu"].paused
    assert head.told == ["rayform: group cpu: node i-1 could not join: no GPU"]
    assert "could not join: no GPU" in paths.state("failures.log").read_text()


def test_an_autoscaler_that_stops_reporting_is_restarted(head):
    head.step(1, autoscaler_round=5)
    head.step(1 + STALLED_AFTER, autoscaler_round=6)
    assert "stop" not in head.autoscaler_calls
    head.step(1 + 2 * STALLED_AFTER, autoscaler_round=6)
    assert head.autoscaler_calls[-2:] == ["stop", "start"]


def test_nothing_is_started_or_steered_while_an_update_holds_the_autoscaler(head):
    autoscaler.hold()
    assert head.step(refusals=frozenset([Refusal(head.first, "none", STARTED + 1)]))[0] == (2, 4)
    assert head.autoscaler_calls == ["stop"]


@pytest.mark.faults
def test_a_busy_node_that_drains_is_replaced_at_once_and_only_once(head):
    nodes = [RayNode(id=name, instance=name, node_type=head.first, ip="", idle=name == "c") for name in "abc"]
    replacement = [StartingNode(id="d", node_type=head.first)]
    assert head.step(nodes=nodes)[0] == (2, 4)
    assert head.step(nodes=nodes[1:], draining=nodes[:1])[0] == (3, 4)
    assert head.step(nodes=nodes[1:], draining=nodes[:1], starting=replacement)[0] == (3, 4)
    assert head.step(nodes=nodes)[0] == (2, 4)
    assert head.step(nodes=nodes[:2], draining=nodes[2:])[0] == (2, 4)


@pytest.mark.faults
def test_only_a_new_ray_gets_the_old_ones_jobs_and_those_that_were_running_have_failed(head, monkeypatch, tmp_path):
    head.jobs = {"done": {"status": "SUCCEEDED"}, "running": {"status": "RUNNING"}}
    head.step()
    assert Head().jobs == {}
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    assert {name: job["status"] for name, job in Head().jobs.items()} == {"done": "SUCCEEDED", "running": "FAILED"}


@pytest.mark.faults
def test_updates_that_fail_for_want_of_space_leave_the_config_whole(head):
    before, limits = head.config(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        for _ in range(2):
            with pytest.raises(OSError, match="too large"):
                autoscaler.hold()
        autoscaler.undo()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert head.config() == before


def test_shutdown_stops_the_autoscaler_and_removes_the_head_last(head, monkeypatch):
    nodes, removed = {"h": "head", "a": "worker", "b": "worker"}, []
    provider = SimpleNamespace(
        non_terminated_nodes=lambda tags: [
            name for name, kind in nodes.items() if kind == tags["ray-node-type"] and name not in removed
        ],
        terminate_nodes=removed.extend,
    )
    monkeypatch.setattr(end_cluster.providers, "for_config", lambda config: provider)
    monkeypatch.setattr(end_cluster.time, "sleep", lambda seconds: None)
    monkeypatch.setattr(end_cluster, "Recorder", Mock())
    monkeypatch.setattr(ending, "_in_memory", [])
    end_cluster.main()
    assert (head.autoscaler_calls, removed) == (["stop"], ["a", "b", "h"])


@pytest.mark.software
def test_after_a_failed_update_new_workers_get_the_files_that_the_others_have(head):
    archive = paths.sent("files/a.tar")
    archive.write_text("old")
    autoscaler.hold()
    atomic.write_text(archive, "new")
    autoscaler.undo()
    assert archive.read_text() == "old"


@pytest.mark.software
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_containers_root_leaves_nothing_of_its_own_in_the_folder_that_ray_mounts(head):
    paths.sent("files/a.tar").write_text("old")
    for path in (paths.sent(""), *paths.sent("").rglob("*")):
        os.chown(path, 1000, 1000)
    autoscaler.hold()
    atomic.write_text(paths.sent("plan.json"), "{}")
    assert {path.stat().st_uid for path in paths.sent("").rglob("*")} == {1000}


def test_ray_counts_as_started_while_it_starts_but_not_once_that_has_failed(head):
    for name in ("started", "starting"):
        paths.state(name).touch()
    assert report(None, Meter().ledger).started == paths.touched("started")
    os.utime(paths.state("starting"), (0, 0))
    assert report(None, Meter().ledger).started == 0

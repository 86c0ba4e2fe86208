"""The head's supervisor, with a Ray that reports what each test says."""

import json
from types import SimpleNamespace

import pytest
from rayform.node.agent.stall_watch import STALLED_AFTER
from rayform.node.agent.steering import read_troubles
from rayform.node.agent.supervisor import Supervisor

from rayform.node import paths
from rayform.node.agent import autoscaler, shutdown
from rayform.node.messages import RayNode
from rayform.node.ray_adapter.state import RayState, Refusal
from tests.specs import config_of

STARTED = 1000
WORKERS = {"cpu": {"machine": ["c5.large", "c5a.large"], "min": 2, "max": 4}}


class Head:
    def __init__(self):
        self.reported, self.told, self.autoscaler_calls = {}, [], []
        self.supervisor = Supervisor(self, STARTED)
        self.first, self.second = self.config()["metadata"]["rayform"]["groups"]["cpu"]["node_types"]

    def state(self):
        return RayState(**{"nodes": [], "starting": []} | self.reported)

    def tell_drivers(self, message):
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
    for folder in (paths.state(), paths.ray_logs()):
        folder.mkdir(parents=True)
    paths.ray_config().write_text(json.dumps(config_of(workers=WORKERS, shutdown={"after": "1h"})))
    head = Head()
    for name in ("start", "stop"):
        monkeypatch.setattr(autoscaler, name, lambda name=name: head.autoscaler_calls.append(name))
    return head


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


def test_shutdown_stops_the_autoscaler_and_removes_the_head_last(head, monkeypatch):
    nodes, removed = {"h": "head", "a": "worker", "b": "worker"}, []
    provider = SimpleNamespace(
        non_terminated_nodes=lambda tags: [
            name for name, kind in nodes.items() if kind == tags["ray-node-type"] and name not in removed
        ],
        terminate_nodes=removed.extend,
    )
    monkeypatch.setattr(shutdown.providers, "for_config", lambda config: provider)
    monkeypatch.setattr(shutdown.time, "sleep", lambda seconds: None)
    clock = shutdown.ShutdownClock(started=STARTED, last_busy=STARTED)
    assert not shutdown.shut_down_if_due(clock, STARTED + 3599)
    assert shutdown.shut_down_if_due(clock, STARTED + 3600)
    assert (head.autoscaler_calls, removed) == (["stop"], ["a", "b", "h"])

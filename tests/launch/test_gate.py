"""The checks before an update, and those at the moment when the teardown removes the nodes."""

import json
import time
from dataclasses import replace

import pytest

from rayform.core.errors import LaunchError
from rayform.launch import engine
from rayform.launch.drift import check_drift
from rayform.launch.gate import check_before_update
from rayform.launch.head_tags import tags_for
from rayform.launch.teardown import tear_down
from tests.launch.fakes import SECRETS, FakeFleet, node, request_of

pytestmark = pytest.mark.faults

RUNNING = request_of()
HOUR = 3600


def named(name):
    return RUNNING.model_copy(update={"config": RUNNING.config | {"cluster_name": name}})


@pytest.fixture
def fleet(home):
    """A head that has run a job for an hour."""
    head = node("h", "head", **{"ray-runtime-config": "done"}, **tags_for(RUNNING.metadata, "launch-1"))
    fleet = FakeFleet(replace(head, launched=time.time() - HOUR))
    running = dict.fromkeys(("ray_running", "autoscaler_running"), True)
    fleet.status = RUNNING.outline.model_dump() | running | {"work": [{"kind": "job", "name": "train"}]}
    fleet.open = lambda ref, secrets: fleet if ref.cluster == RUNNING.cluster else FakeFleet()
    return fleet


def test_the_gate_remembers_a_cluster_until_it_is_gone_whatever_it_was_to_be_renamed_to(fleet):
    work, fleet.status["work"] = fleet.status["work"], []
    memory = check_before_update(named("second"), SECRETS, RUNNING.model_dump_json(), fleet.open)
    fleet.status["work"] = work
    with pytest.raises(LaunchError, match="job train"):
        check_before_update(named("third"), SECRETS, memory, fleet.open)
    assert json.loads(check_before_update(RUNNING, SECRETS, memory, fleet.open))["earlier"] == []
    fleet.present.clear()
    assert json.loads(check_before_update(named("third"), SECRETS, memory, fleet.open))["earlier"] == []


def test_a_time_limit_that_has_passed_is_disruptive_and_a_later_one_is_announced(fleet):
    passed, later = (request_of(shutdown={"after": after}) for after in ("62m", "3h"))
    report = check_drift(passed, SECRETS, fleet.open, is_preview=True)
    assert (report.disruptive, "all nodes end within minutes" in report.news) == (True, True)
    with pytest.raises(LaunchError, match="job train"):
        check_before_update(passed, SECRETS, RUNNING.model_dump_json(), fleet.open)
    assert "In about 2h the cluster ends" in check_drift(later, SECRETS, fleet.open, is_preview=True).news
    check_before_update(later, SECRETS, RUNNING.model_dump_json(), fleet.open)


@pytest.mark.parametrize(
    ("answer", "is_preview", "runs_again"),
    [({}, False, False), ({"ray_running": False}, True, True), (None, True, False), (None, False, True)],
)
def test_an_unchanged_cluster_is_launched_again_unless_it_is_known_to_be_well(fleet, answer, is_preview, runs_again):
    fleet.status = None if answer is None else fleet.status | answer
    assert (check_drift(RUNNING, SECRETS, fleet.open, is_preview).launch_id != "launch-1") == runs_again


@pytest.mark.parametrize(
    ("note", "answers", "goes"),
    [
        (None, True, False),
        ({"when_busy": "interrupt"}, True, True),
        ({"when_busy": "refuse", "was_idle": True}, True, False),
        ({"when_busy": "refuse", "was_idle": True}, False, True),
        ({"when_busy": "refuse"}, False, False),
    ],
)
def test_in_an_update_the_teardown_asks_for_itself(fleet, monkeypatch, note, answers, goes):
    monkeypatch.setattr(engine, "is_update", lambda: True)
    monkeypatch.setattr(engine, "read_note", lambda component: note and engine.UpdateNote(timeout=1, **note))
    fleet.status = fleet.status if answers else None
    if goes:
        tear_down(RUNNING.model_dump_json(), SECRETS, fleet.open)
    else:
        with pytest.raises(LaunchError, match="node was touched"):
            tear_down(RUNNING.model_dump_json(), SECRETS, fleet.open)
    assert fleet.terminated == [["h"]] * goes

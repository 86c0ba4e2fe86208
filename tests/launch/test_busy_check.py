import pytest

from rayform.aws.known_errors import KNOWN_ERRORS
from rayform.core.changes import Change, Effect
from rayform.core.errors import LaunchError
from rayform.launch.busy_check import protect_work, wait_or_refuse, work_at_risk
from rayform.launch.readiness import reason_to_give_up
from rayform.node.messages import ClusterStatus
from tests.launch.fakes import FakeFleet, node, request_of

REQUEST = request_of(workers={"cpu": {"min": 1, "max": 2}, "gpu": {"max": 1}})


def status(idle=False, **more):
    nodes = [{"id": name, "instance": name, "node_type": name, "ip": "", "idle": idle} for name in ("head", "gpu")]
    return ClusterStatus(**REQUEST.outline.model_dump() | {"ray_running": True, "nodes": nodes} | more)


def replacing(group):
    return Change(Effect.GROUPS, frozenset([group]))


def test_only_work_on_the_nodes_that_go_is_at_risk():
    work = [{"kind": "job", "name": "train"}, {"kind": "actor", "name": "replica", "node": "gpu"}]
    assert work_at_risk(status(work=work), replacing("gpu"), REQUEST.outline) == [
        "job train",
        "actor replica (group gpu)",
    ]
    assert work_at_risk(status(work=work), replacing("cpu"), REQUEST.outline) == []
    assert work_at_risk(status(idle=True, work=work[:1]), replacing("gpu"), REQUEST.outline) == []
    assert work_at_risk(status(idle=True, work=work[:1]), Change(Effect.REBUILD), REQUEST.outline) == ["job train"]


@pytest.mark.faults
def test_work_on_a_draining_node_is_at_risk_too():
    seen = status(work=[{"kind": "job", "name": "train"}])
    seen.draining = [seen.nodes.pop()]
    assert work_at_risk(seen, replacing("gpu"), REQUEST.outline) == ["job train"]


def test_a_head_that_cannot_be_asked_is_taken_for_busy_unless_the_change_is_live():
    head = node("h", "head")
    protect_work(REQUEST, FakeFleet(head), head, Change(Effect.LIVE))
    with pytest.raises(LaunchError, match="It may be running jobs"):
        protect_work(REQUEST, FakeFleet(head), head, Change(Effect.REBUILD))


@pytest.mark.parametrize(
    ("code", "seconds", "gives_up"),
    [
        ("UnauthorizedOperation", 10, False),
        ("UnauthorizedOperation", 60, True),
        ("MaxSpotInstanceCountExceeded", 0, True),
        ("SpotMaxPriceTooLow", 0, True),
        ("InsufficientInstanceCapacity", 600, False),
    ],
)
def test_only_a_lasting_refusal_ends_the_wait(code, seconds, gives_up):
    fleet = FakeFleet()
    fleet.known_errors = KNOWN_ERRORS
    troubles = {"cpu": {"refusals": {"cpu": f"Node Launch Exception ({code}): no"}, "seconds": seconds}}
    assert bool(reason_to_give_up(status(troubles=troubles), fleet)) == gives_up


def test_waiting_ends_with_the_work_or_at_the_time_limit():
    answers = iter([["job a"], ["job a"], []])
    wait_or_refuse(lambda: next(answers), "wait", timeout=60, pause=0)
    assert list(answers) == []
    with pytest.raises(LaunchError, match=r"(?s)job 19\n  and 5 more.*raise launch_timeout"):
        wait_or_refuse(lambda: [f"job {number}" for number in range(25)], "wait", timeout=0, pause=0)

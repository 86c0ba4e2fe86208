from hypothesis import given
from hypothesis import strategies as st

from rayform.node.supervisor.group_policy import GroupPolicy

TYPES = ["best", "next", "last"]


def test_a_refusal_moves_the_shortfall_to_the_next_type_and_later_back():
    policy = GroupPolicy(TYPES)
    assert policy.limits(3, 8, {}, {}, now=0) == {"best": (3, 8), "next": (0, 0), "last": (0, 0)}
    for _ in range(2):  # Two launches were in flight.
        policy.refused("best", "no capacity", now=10)
    assert policy.limits(3, 8, {"best": 1}, {}, now=11) == {"best": (1, 1), "next": (2, 7), "last": (0, 0)}
    assert policy.limits(3, 8, {"best": 1, "next": 2}, {}, now=700) == {"best": (1, 6), "next": (2, 2), "last": (0, 0)}


def test_a_broken_group_is_tried_three_times_in_all():
    policy, launches = GroupPolicy(["only"]), []
    for minute in range(7 * 24 * 60):
        if policy.limits(1, 5, {}, {}, now=minute * 60)["only"][1]:
            launches.append(minute)
            policy.failed("wrong Ray", alive=0, now=minute * 60)
    assert launches == [0, 10, 70]


def test_a_group_with_working_nodes_bears_two_failures_and_keeps_its_nodes():
    policy = GroupPolicy(["only"])
    limits = []
    for _ in range(3):
        policy.failed("bad GPU", alive=4, now=0)
        limits.append(policy.limits(5, 9, {"only": 4}, {"only": 1}, now=1)["only"])
    assert limits == [(5, 9), (5, 9), (4, 4)]
    policy.observe({"a new node"})
    assert (policy.trouble(2), policy.paused(2)) == (None, False)


COUNTS = st.dictionaries(st.sampled_from(TYPES), st.integers(0, 9))


@given(st.integers(0, 9), st.integers(0, 9), COUNTS, COUNTS, st.integers(0, 4))
def test_the_types_limits_always_add_up_to_the_groups(minimum, more, alive, starting, refusals):
    policy = GroupPolicy(TYPES)
    for turn in range(refusals):
        policy.refused(TYPES[turn % 3], "no", now=0)
    limits = policy.limits(minimum, minimum + more, alive, starting, now=1).values()
    assert [sum(column) for column in zip(*limits, strict=True)] == [minimum, minimum + more]
    assert all(low <= high for low, high in limits)


def test_throttling_is_reported_but_does_not_move_a_spot_group_to_on_demand():
    policy = GroupPolicy(["spot", "on-demand"])
    policy.refused("spot", "Node Launch Exception (RequestLimitExceeded): Request limit exceeded.", now=0)
    assert policy.limits(1, 2, {}, {}, now=1) == {"spot": (1, 2), "on-demand": (0, 0)}
    assert list(policy.trouble(1).refusals) == ["spot"]

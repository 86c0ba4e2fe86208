import itertools

import pytest

from rayform.launch.sweep import sweep
from tests.launch.fakes import FakeFleet, node


def test_the_head_goes_first_and_stopped_nodes_go_too():
    fleet = FakeFleet(node("w"), node("h", "head"), node("stopped", running=False))
    sweep(fleet)
    assert fleet.terminated == [["h"], ["w", "stopped"]]


def test_a_worker_that_shows_late_in_the_listing_is_removed():
    class Lagging(FakeFleet):
        late = iter([[], [], [node("late")]])

        def nodes(self):
            self.present += next(self.late, [])
            return super().nodes()

    fleet = Lagging(node("h", "head"))
    sweep(fleet)
    assert fleet.terminated == [["h"], ["late"]]


class Clock:
    now = 0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.mark.parametrize("running", [True, False])
def test_a_node_whose_delete_came_to_nothing_is_asked_again_but_not_at_every_turn(running, monkeypatch):
    clock, asked_at = Clock(), []
    monkeypatch.setattr("rayform.launch.sweep.time", clock)

    class Reluctant(FakeFleet):
        poll_seconds = 2

        def terminate(self, nodes):
            asked_at.append(clock.now)
            if len(asked_at) == 3:
                super().terminate(nodes)

    fleet = Reluctant(node("w", running=running))
    sweep(fleet)
    assert fleet.present == []
    assert all(5 <= later - earlier <= 35 for earlier, later in itertools.pairwise(asked_at))

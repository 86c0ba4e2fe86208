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

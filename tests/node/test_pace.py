import pytest

from rayform.node.ray_adapter import pace


@pytest.fixture
def waited(monkeypatch):
    """Gives the seconds of one wait, on a clock of its own."""
    clock = [1000.0]
    monkeypatch.setattr(pace.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(pace.time, "sleep", lambda seconds: clock.append(clock.pop() + seconds))

    def wait(*statuses, waiting=()):
        start = clock[0]
        for status in statuses:
            rounds.note(status)
        rounds.wait(5, lambda: set(waiting))
        return round(clock[0] - start)

    rounds = pace.Pace()
    assert wait() == 0
    return wait


def test_an_idle_cluster_and_work_that_goes_on_waiting_keep_rays_interval(waited):
    assert [waited(), waited(waiting=["GPU"]), waited(waiting=["GPU"]), waited("RAY_RUNNING")] == [5, 0, 5, 5]


def test_the_rounds_of_a_launch_follow_at_once_but_not_after_a_failure(waited):
    assert [waited("QUEUED"), waited("ALLOCATED"), waited("ALLOCATION_FAILED", "QUEUED", waiting=["GPU"])] == [0, 0, 5]

from rayform.node.supervisor.stall_watch import STALLED_AFTER, StallWatch


def test_an_autoscaler_that_stops_reporting_is_restarted_once_in_each_period():
    watch = StallWatch()
    stalls = [now for now in range(4 * STALLED_AFTER) if watch.has_stalled(min(now, STALLED_AFTER), now)]
    assert stalls == [2 * STALLED_AFTER, 3 * STALLED_AFTER]

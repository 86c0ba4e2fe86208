import queue
import threading

from rayform.node.supervisor import background


def test_chores_take_turns_until_each_has_run_once_and_then_none_waits_for_another():
    begun, may_end = queue.Queue(), threading.Semaphore(0)

    def chore(name):
        steps = iter(range(2))

        def step():
            begun.put((name, number := next(steps)))
            may_end.acquire() if number == 0 else threading.Event().wait()

        return step

    background.repeat(chore("meter"), 0)
    assert begun.get(timeout=60) == ("meter", 0)
    background.repeat(chore("recorder"), 0)
    threading.Event().wait(0.2)
    assert begun.empty()
    may_end.release(2)
    assert {begun.get(timeout=60) for _ in range(3)} == {("meter", 1), ("recorder", 0), ("recorder", 1)}

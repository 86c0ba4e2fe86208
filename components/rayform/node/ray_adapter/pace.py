"""When the autoscaler's next round begins. Pure but for the clock.

Each round calls the cloud, so an idle cluster keeps Ray's interval. A new worker takes three rounds, and those follow
each other at once.
"""

import threading
import time
from collections.abc import Callable

_LOOK_EVERY = 0.2
_CALM_AFTER_A_FAILURE = 30
"""Seconds at Ray's own pace. They spare the cloud, and give the supervisor time to change the group's limits."""


class Pace:
    def __init__(self) -> None:
        self._news, self._calm_until, self._waiting = threading.Event(), 0.0, set[str]()
        self._is_first = True

    def note(self, status: str) -> None:
        """Takes an instance's new status, as Ray names it."""
        if status.endswith(("FAILED", "TIMEOUT")):
            self._calm_until = time.monotonic() + _CALM_AFTER_A_FAILURE
        elif status in ("QUEUED", "ALLOCATED"):
            self.hurry()

    def hurry(self) -> None:
        self._news.set()

    def wait(self, interval: float, waiting: Callable[[], set[str]]) -> None:
        """`waiting` gives the kinds of work that wait for a node."""
        deadline, pause = time.monotonic() + interval * (not self._is_first), _LOOK_EVERY
        self._is_first = False
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(pause, left))
            if (asked := time.monotonic()) < self._calm_until:
                continue
            before, self._waiting = self._waiting, waiting()
            if self._news.is_set() or self._waiting - before:
                break
            pause = max(_LOOK_EVERY, 20 * (time.monotonic() - asked))  # A large cluster's state is slow to read.
        self._news.clear()

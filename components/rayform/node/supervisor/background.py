"""The supervisor's slow chores, which must not hold up its steering.

Two threads that import one package at the same time can leave it broken for the life of the process. Chores import
their cloud's SDK as they go, so they take turns until each has run through once.
"""

import contextlib
import threading
import time
import traceback
from collections.abc import Callable

FIRST_STEPS = threading.Lock()


def repeat(step: Callable[[], None], every_seconds: float) -> None:
    def run() -> None:
        has_run = False
        while True:
            time.sleep(every_seconds)
            try:
                with contextlib.nullcontext() if has_run else FIRST_STEPS:
                    step()
                has_run = True
            except Exception:
                traceback.print_exc()

    threading.Thread(target=run, daemon=True).start()

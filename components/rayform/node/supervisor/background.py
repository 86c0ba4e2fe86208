"""The supervisor's slow chores, which must not hold up its steering."""

import threading
import time
import traceback
from collections.abc import Callable


def repeat(step: Callable[[], None], every_seconds: float) -> None:
    def run() -> None:
        while True:
            time.sleep(every_seconds)
            try:
                step()
            except Exception:
                traceback.print_exc()

    threading.Thread(target=run, daemon=True).start()

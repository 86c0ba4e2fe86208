"""Python collects garbage as it exits. With Ray or pydantic loaded, that is a third of a short command's time."""

import atexit
import gc


def skip_the_last_collection() -> None:
    atexit.register(gc.freeze)

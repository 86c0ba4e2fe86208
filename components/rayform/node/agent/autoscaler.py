"""Starts and stops Ray's autoscaler alone, so that a new config takes effect while jobs run on.

An update calls `hold`, sends the new config, and then calls `resume`, or `undo` if it failed.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time

from .. import paths
from ..ray_adapter import monitor
from ..ray_adapter.processes import autoscaler_process, psutil
from ..ray_adapter.state import Ray

_SAVED_ENVIRONMENT = "autoscaler.json"
_CONFIG_BEFORE = "config-before-update.json"
_LONGEST_HOLD = 30 * 60
"""After it, the supervisor takes the update for dead and starts the autoscaler again."""


def first_start() -> None:
    """Starts the autoscaler of a new Ray, and saves the environment of `ray start` for later restarts."""
    saved = paths.state(_SAVED_ENVIRONMENT)
    saved.touch(mode=0o600)
    saved.write_text(json.dumps({"env": dict(os.environ)}))
    start()


def start() -> None:
    """Starts the autoscaler unless it is running, and ends a hold."""
    paths.state(_CONFIG_BEFORE).unlink(missing_ok=True)
    if autoscaler_process():
        return
    saved = paths.state(_SAVED_ENVIRONMENT)
    with (paths.ray_logs() / "monitor.err").open("ab") as log:
        subprocess.Popen(
            [sys.executable, "-uB", paths.entry_point("autoscaler"), *monitor.arguments()],
            env=json.loads(saved.read_text())["env"] if saved.exists() else None,
            cwd=paths.state().parent,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def stop() -> None:
    """Kills the autoscaler and its ssh sessions, so that the next one is alone in setting a node up."""
    if process := autoscaler_process():
        for each in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        while autoscaler_process():
            time.sleep(0.05)


def is_held() -> bool:
    before = paths.state(_CONFIG_BEFORE)
    return before.exists() and time.time() - before.stat().st_mtime < _LONGEST_HOLD


def hold() -> None:
    before = paths.state(_CONFIG_BEFORE)
    if not before.exists():
        shutil.copy(paths.ray_config(), before)
    before.touch()
    stop()


def undo() -> None:
    with contextlib.suppress(FileNotFoundError):  # The launcher may ask twice.
        shutil.copy(paths.state(_CONFIG_BEFORE), paths.ray_config())
    start()


def resume() -> None:
    # First, so that the supervisor sees all that the autoscaler logs. A new one also gives paused groups another try.
    subprocess.run([sys.executable, "-B", paths.entry_point("supervisor"), "restart"], check=True)
    if autoscaler_process():
        return
    started = int(time.time())
    start()
    ray = Ray()
    while autoscaler_process() and ray.state().report_version < started:
        time.sleep(0.2)


def main() -> None:
    if step := {"hold": hold, "undo": undo, "resume": resume}.get(sys.argv[1]):
        step()
    else:
        monitor.run(sys.argv[1:])

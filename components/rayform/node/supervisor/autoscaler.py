"""Starts and stops Ray's autoscaler alone, so that a new config takes effect while jobs run on.

An update calls `hold`, sends the new config, and then calls `resume`, or `undo` if it failed.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import time

from .. import atomic, paths
from ..ray_adapter import monitor
from ..ray_adapter.processes import autoscaler_process, head_processes, psutil
from . import recovery
from .process import replace_supervisor

_CONFIG_BEFORE = "config-before-update.json"
_LONGEST_HOLD = 30 * 60
"""After it, the supervisor takes the update for dead and starts the autoscaler again."""


def start() -> None:
    """Starts the autoscaler unless it is running, and ends a hold."""
    paths.state(_CONFIG_BEFORE).unlink(missing_ok=True)
    shutil.rmtree(paths.sent(paths.FILES_BEFORE), ignore_errors=True)
    if autoscaler_process() or not head_processes():
        return
    with (paths.ray_logs() / "monitor.err").open("ab") as log:
        subprocess.Popen(
            [sys.executable, "-uB", paths.entry_point("autoscaler"), *monitor.arguments()],
            env=recovery.rays_environment(),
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
    return time.time() - paths.touched(_CONFIG_BEFORE) < _LONGEST_HOLD


def last_update() -> float:
    return paths.touched("updated")


def hold() -> None:
    """Stops the autoscaler. Until the hold ends, the supervisor starts neither it nor Ray."""
    before = paths.state(_CONFIG_BEFORE)
    if not before.exists():
        atomic.write_text(before, paths.ray_config().read_text())
        # rsync replaces a file, and so leaves a link to the old one as it is.
        shutil.rmtree(paths.sent(paths.FILES_BEFORE), ignore_errors=True)
        shutil.copytree(paths.sent("files"), paths.sent(paths.FILES_BEFORE), copy_function=os.link)
        atomic.give_to_the_folders_owner(paths.sent(paths.FILES_BEFORE))
    before.touch()
    while recovery.is_starting():
        time.sleep(0.2)
    stop()


def undo() -> None:
    before = paths.state(_CONFIG_BEFORE)
    # The launcher may ask twice, and an earlier release left an empty copy on a full disk.
    if before.exists() and before.stat().st_size:
        before.replace(paths.ray_config())
    for file in paths.sent(paths.FILES_BEFORE).glob("*"):
        file.replace(paths.sent("files") / file.name)
    start()


def resume() -> None:
    paths.state("updated").touch()
    # First, so that the supervisor sees all that the autoscaler logs. A new one also gives paused groups another try.
    replace_supervisor()
    paths.state(paths.TROUBLES).unlink(missing_ok=True)
    was_running, started = autoscaler_process(), int(time.time())
    start()
    if was_running or not autoscaler_process():
        return
    from ..ray_adapter.state import Ray  # Only now, so that it loads while the autoscaler does.

    ray = Ray()
    while autoscaler_process() and ray.state().report_version < started:
        time.sleep(0.2)


def main() -> None:
    if step := {"hold": hold, "undo": undo, "resume": resume}.get(sys.argv[1]):
        step()
    else:
        # The other steps start faster without these.
        from .hourly_cap import HourlyCap
        from .steering import wait_until_steered

        monitor.run(sys.argv[1:], HourlyCap().launch, wait_until_steered)

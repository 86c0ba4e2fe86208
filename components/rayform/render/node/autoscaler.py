"""On the head: stops and starts Ray's autoscaler alone, so that a new config takes effect while jobs run on."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import ray_state
from autoscaler_log import LOGS
from ray_state import psutil

_STATE = Path("~/.rayform").expanduser()
_COMMAND = _STATE / "autoscaler.json"
_CONFIG_BEFORE = _STATE / "config-before-update.json"
_LONGEST_HOLD = 30 * 60
"""After it, the supervisor takes the update for dead and starts the autoscaler again."""


def first_start() -> None:
    """Starts the autoscaler of a new Ray, and notes the environment of `ray start` for later restarts."""
    arguments = ray_state.autoscaler_arguments(LOGS)
    _COMMAND.touch(mode=0o600)
    _COMMAND.write_text(json.dumps({"arguments": arguments, "env": dict(os.environ), "cwd": str(Path.cwd())}))
    start()


def held() -> bool:
    return _CONFIG_BEFORE.exists() and time.time() - _CONFIG_BEFORE.stat().st_mtime < _LONGEST_HOLD


def stop() -> None:
    """With its ssh sessions, so that the next autoscaler is the only one to set a node up."""
    if process := ray_state.autoscaler_process():
        for each in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        while ray_state.autoscaler_process():
            time.sleep(0.05)


def start() -> None:
    _CONFIG_BEFORE.unlink(missing_ok=True)
    if not ray_state.autoscaler_process():
        saved = json.loads(_COMMAND.read_text())
        with (LOGS / "monitor.err").open("ab") as log:
            subprocess.Popen(
                [sys.executable, "-uB", __file__, *saved["arguments"]],
                env=saved["env"],
                cwd=saved["cwd"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )


def hold() -> None:
    if not _CONFIG_BEFORE.exists():
        shutil.copy(ray_state.CONFIG, _CONFIG_BEFORE)
    _CONFIG_BEFORE.touch()
    stop()


def undo() -> None:
    shutil.copy(_CONFIG_BEFORE, ray_state.CONFIG)
    start()


def resume() -> None:
    # First, so that it sees all that the autoscaler logs. It also gives paused groups another try.
    subprocess.run([sys.executable, "-B", Path(__file__).with_name("supervisor.py"), "restart"], check=True)
    started = time.time()
    start()
    gcs = ray_state.connect()
    while ray_state.autoscaler_process() and ray_state.cluster(gcs)["report_version"] < int(started):
        time.sleep(0.2)


if __name__ == "__main__":
    if step := {"hold": hold, "undo": undo, "resume": resume}.get(sys.argv[1]):
        step()
    else:
        ray_state.run_autoscaler(sys.argv[1:])

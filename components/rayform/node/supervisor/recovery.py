"""Starts the head's Ray again after it has died or the machine has rebooted.

The new Ray starts with no state. Its autoscaler finds the running workers, and starts Ray on them again.
"""

import contextlib
import json
import os
import subprocess
import sys
import time

from .. import atomic, paths
from ..ray_adapter import startup
from ..software import places

_SAVED_ENVIRONMENT = "autoscaler.json"
_STARTING = "starting"
"""before-start.sh touches it."""
_LOG = "restart.log"
_LONGEST_START = 90
_PAUSE_AFTER_FAILING = 15


def note_start() -> None:
    """Saves the environment of `ray start`, some of whose variables only the launcher's ssh command has."""
    variables = dict(os.environ)
    if startup.ENVIRONMENT in variables:
        startup.leave(variables)
    with contextlib.suppress(OSError):  # On a full disk, the one from the first start stays.
        atomic.write_text(paths.state(_SAVED_ENVIRONMENT), json.dumps({"env": variables}))
    for name in (_STARTING, "failure"):
        paths.state(name).unlink(missing_ok=True)


def rays_environment() -> dict[str, str] | None:
    saved = paths.state(_SAVED_ENVIRONMENT)
    if not saved.exists():
        return None
    variables: dict[str, str] = json.loads(saved.read_text())["env"]
    if (places.records() / "current").exists():
        folder = str(places.records())
        startup.enter(startup.read_record(folder, startup.current(folder)), variables)
    return variables


def is_starting() -> bool:
    return time.time() - paths.touched(_STARTING) < _LONGEST_START


def restart_ray() -> None:
    if not (environment := rays_environment()):  # It has never started, and the launcher has said why.
        return
    print("Starting Ray again.", file=sys.stderr, flush=True)
    paths.state(_STARTING).touch()
    commands = json.loads(paths.ray_config().read_text())["head_start_ray_commands"]
    log = paths.state(_LOG)
    # Into a file, not a pipe, which Ray's daemons would hold open.
    with log.open("wb") as output:
        failed = subprocess.call(
            ["bash", "-c", " && ".join(commands)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    if failed:
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
        atomic.write_text(
            paths.state("failure"), f"starting it again failed: {last_line[-500:]} (see ~/.rayform/{_LOG})"
        )
        paths.state(_STARTING).unlink(missing_ok=True)
        time.sleep(_PAUSE_AFTER_FAILING)

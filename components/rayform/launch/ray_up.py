"""`ray up`, tried again while the cloud's refusal is one that passes."""

import re
import time
from typing import Any

from rayform.launch.errors import LaunchError
from rayform.launch.fleet import Fleet
from rayform.launch.progress import say
from rayform.launch.ray_cli import run_ray_up
from rayform.launch.workspace import Workspace

_PAUSES = (2, 4, 8, 16, 30, 60)


def ray_up(workspace: Workspace, fleet: Fleet, deadline: float, *options: str, early_workers: dict[str, Any]) -> None:
    pauses = iter(_PAUSES)
    while True:
        outcome = run_ray_up(
            workspace, fleet, *options, early_workers=early_workers, timeout=deadline - time.monotonic()
        )
        if outcome.status == 0:
            return
        advice = fleet.advice_on(outcome.tail(12))
        details = outcome.tail() + (f"\n{advice.mend}" if advice else "")
        if outcome.status is None:
            raise LaunchError(f"launch_timeout passed before `ray up` had finished:\n{details}")
        if reasons := re.findall(r"^RAYFORM-FAILURE \S+ (.*?)\r*$", outcome.output, re.MULTILINE):
            raise LaunchError(f"group head: {reasons[-1]}")
        pause = next(pauses, None)
        if not (advice and advice.passes and pause and time.monotonic() + pause < deadline):
            raise LaunchError(f"`ray up` failed:\n{details}")
        say(f"{advice.mend} Trying again in {pause} s.")
        time.sleep(pause)

"""Ray's own `ray up`, as the rest of the launcher sees it."""

import time
from dataclasses import dataclass

from pydantic import BaseModel

from rayform.core.errors import LaunchError
from rayform.launch.fleet import Fleet, Node
from rayform.launch.process import say, set_up_failure
from rayform.launch.ray_adapter.run import run_module
from rayform.launch.workspace import Workspace

_PAUSES = (2, 4, 8, 16, 30, 60)


class UpPlan(BaseModel):
    """What `up_hooks` does around `ray up`."""

    early_workers: list[str] = []
    """The node types to boot beside the head."""
    keep_head: str | None = None
    """The id of a head that must not be replaced."""


@dataclass(frozen=True)
class RayLauncher:
    workspace: Workspace
    fleet: Fleet
    deadline: float

    def start_cluster(self, early_workers: list[str]) -> None:
        self._up(UpPlan(early_workers=early_workers))

    def prepare_update(self, head: Node) -> None:
        """Tags the head as `ray up` would tag a new one.

        Otherwise it would replace the head over a new tag or template version, and skip a sync after a failed one.
        """
        result = self.workspace.temp / "head-hash"
        outcome = run_module(self.workspace, self.fleet, "head_hash", [str(self.workspace.config), str(result)], 300)
        if outcome.status != 0:
            raise LaunchError(f"Ray could not resolve the config:\n{outcome.tail()}")
        self.fleet.tag([head], {"ray-launch-config": result.read_text(), "ray-runtime-config": "stale"})

    def update_head(self, head: Node) -> None:
        """Sends the config and the files, and runs the head's set-up again, without restarting Ray."""
        self._up(UpPlan(keep_head=head.id), "--no-restart")

    def restart_head(self, head: Node) -> None:
        """As `update_head`, and then starts the head's Ray."""
        self._up(UpPlan(keep_head=head.id))

    def _up(self, plan: UpPlan, *options: str) -> None:
        """Runs `ray up`, and again while the cloud's error is one that passes."""
        plan_file = self.workspace.temp / "up-plan.json"
        plan_file.write_text(plan.model_dump_json())
        arguments = [
            str(plan_file),
            "up",
            str(self.workspace.config),
            "--yes",
            "--log-style=pretty",
            "--log-color=false",
        ]
        pauses = iter(_PAUSES)
        while True:
            timeout = self.deadline - time.monotonic()
            outcome = run_module(self.workspace, self.fleet, "up_hooks", [*arguments, *options], timeout)
            if outcome.status == 0:
                return
            known = self.fleet.known_error(outcome.tail(12))
            details = outcome.tail() + (f"\n{known.fix}" if known else "")
            if outcome.status is None:
                raise LaunchError(f"launch_timeout passed before `ray up` had finished:\n{details}")
            if failure := set_up_failure(outcome.output):
                raise LaunchError(failure)
            pause = next(pauses, None)
            if not (known and known.passes and pause and time.monotonic() + pause < self.deadline):
                raise LaunchError(f"`ray up` failed:\n{details}")
            say(f"{known.fix} Trying again in {pause} s.")
            time.sleep(pause)

"""Ray's own `ray up`, as the rest of the launcher sees it."""

import json
import time
from dataclasses import asdict, dataclass

from rayform.core.errors import LaunchError
from rayform.launch.fleet import Fleet, Node
from rayform.launch.process import say, set_up_failure
from rayform.launch.ray_adapter.run import run_module
from rayform.launch.ray_adapter.up_plan import UpPlan
from rayform.launch.workspace import Workspace
from rayform.node.paths import CONTAINER, NEXT_CONTAINER

_PAUSES = (2, 4, 8, 16, 30, 60)


@dataclass(frozen=True)
class RayLauncher:
    workspace: Workspace
    fleet: Fleet
    deadline: float

    def start_cluster(self, early_workers: dict[str, str]) -> None:
        self._up(UpPlan(early_workers=early_workers))

    def prepare_head(self, head: Node, will_restart: bool, gets_new_container: bool) -> None:
        """Sends the config and the files, and builds the new software beside the old. Ray is not touched."""
        update, container = "restart" if will_restart else "live", NEXT_CONTAINER if gets_new_container else CONTAINER
        self._up(UpPlan(keep_head=head.id, update=update, container=container), "--no-restart")

    def restart_head(self, head: Node) -> None:
        """Sends the config and the files, switches to their software, and starts the head's Ray."""
        self._up(UpPlan(keep_head=head.id))

    def _up(self, plan: UpPlan, *options: str) -> None:
        """Runs `ray up`, and again while the cloud's error is one that passes."""
        plan_file = self.workspace.temp / "up-plan.json"
        plan_file.write_text(json.dumps(asdict(plan)))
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

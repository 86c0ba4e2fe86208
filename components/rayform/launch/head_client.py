"""The launcher's side of its talk with the head. The head may still run an earlier release's scripts."""

import json
import subprocess
import time
from collections.abc import Callable, Iterable

from pydantic import TypeAdapter

from rayform.core.errors import LaunchError
from rayform.launch.fleet import Fleet, Node
from rayform.launch.process import set_up_failure
from rayform.node.ledger import LEDGER
from rayform.node.messages import (
    PROTOCOL,
    ClusterMetadata,
    ClusterStatus,
    RunAnswer,
    RunRequest,
    Versioned,
    WorkerUpdate,
)
from rayform.node.paths import ENVIRONMENT, SENT_FOLDER, UPDATE_VARIABLE
from rayform.node.software.recipe import Applied

RAY_LOGS = '"${RAY_TMPDIR:-/tmp}"/ray/session_latest/logs'
_SSH_FAILED = 255
_NEVER_STARTED = 86
_TIMEOUT = 120
_APT_TIMEOUT = 900


class HeadError(LaunchError):
    """A command on the head has failed."""


class HeadUnreachableError(HeadError):
    pass


class NeverStartedError(HeadError):
    """Ray has never run where it should, so nothing is running there."""


class HeadClient:
    def __init__(self, fleet: Fleet, head: Node, patient: bool = True) -> None:
        """A patient client runs a command again when ssh itself fails, so each must be safe to repeat."""
        self._fleet, self.node = fleet, head
        self._patience = fleet.reconnect_seconds if patient else 0

    def status(self, work: bool = False, wait: float = 0) -> ClusterStatus:
        """Asks the head for its status.

        With `wait`, the head answers once the minimum workers have joined or that many seconds have passed.
        """
        answer = self._script(f"status.py --wait={wait:.1f}{' --work' * work}").splitlines()[-1]
        refuse_newer_protocol(answer)
        return ClusterStatus.model_validate_json(answer)

    def metadata(self) -> ClusterMetadata | None:
        """Reads it from the head's config. An earlier release could leave that empty on a full disk."""
        try:
            return ClusterMetadata.in_config(json.loads(self.run("cat ~/ray_bootstrap_config.yaml")))
        except ValueError:
            return None

    def applied(self) -> Applied | None:
        """The software that the nodes have. A head of format 1 has no such record."""
        text = self.run(f"cat {SENT_FOLDER}/pins/applied.json 2>/dev/null || true").strip()
        return TypeAdapter(Applied).validate_json(text.splitlines()[-1]) if text.endswith("}") else None

    def ledger(self) -> str:
        """The head's record of spending as JSON, or nothing."""
        text = self.run(f"cat ~/.rayform/{LEDGER} 2>/dev/null || true").strip()
        return text.splitlines()[-1] if text.endswith("}") else ""

    def hold_autoscaler(self) -> None:
        """Stops the autoscaler, and saves the config that it had."""
        self._script("autoscaler.py hold")

    def restore_autoscaler(self) -> None:
        """Starts the autoscaler on the saved config."""
        self._script("autoscaler.py undo")

    def resume_autoscaler(self) -> None:
        """Starts the autoscaler on the head's new config."""
        self._script("autoscaler.py resume")

    def update_workers(self, update: WorkerUpdate, timeout: float) -> None:
        output = self.run(f"python -B {SENT_FOLDER}/update_workers.py", timeout, update.model_dump_json())
        if failure := set_up_failure(output):
            raise LaunchError(failure)

    def retire_workers(self, ids: Iterable[str]) -> None:
        """Takes them out of Ray, so that it sends them no new work."""
        self.run(f"python -B {SENT_FOLDER}/retire_workers.py", given=" ".join(ids))

    def start_job(self, request: RunRequest) -> RunAnswer:
        output = self.run(f"python -B {SENT_FOLDER}/start_job.py", given=request.model_dump_json())
        return RunAnswer.model_validate_json(output.splitlines()[-1])

    def switch_software(self, restarts: bool) -> None:
        """Makes the environment that the head has prepared the one for new jobs."""
        kind = "restart" if restarts else "live"
        self.run(f"{UPDATE_VARIABLE}={kind} bash {SENT_FOLDER}/software.sh switch head", _APT_TIMEOUT)

    def run_on_the_machine(self, command: str) -> None:
        """Runs it outside the container."""
        self._patiently(lambda: self._fleet.run_on_the_machine(self.node, command, _TIMEOUT), _TIMEOUT)

    def autoscaler_log(self) -> str:
        return self.run(f"tail -q -n 15 {RAY_LOGS}/monitor.log {RAY_LOGS}/monitor.err || true")

    def run(self, command: str, timeout: float = _TIMEOUT, given: str = "") -> str:
        """Runs a shell command in Ray's environment with `given` as its input, and returns its output."""
        script = (
            "[ -e ~/.rayform/started ] ||"
            f" {{ cat ~/.rayform/failure 2>/dev/null; exit {_NEVER_STARTED}; }}; . {ENVIRONMENT} && {command}"
        )
        return self._patiently(lambda: self._fleet.run(self.node, script, timeout, given), timeout)

    def _patiently(self, run: Callable[[], subprocess.CompletedProcess[str]], timeout: float) -> str:
        fleet, head, deadline = self._fleet, self.node, time.monotonic() + self._patience
        while True:
            try:
                result = run()
            except subprocess.TimeoutExpired:
                raise HeadUnreachableError(f"the head ({head.id}) did not answer in {timeout:.0f} s") from None
            if not result.returncode:
                return result.stdout
            if result.returncode == _NEVER_STARTED:
                reason = result.stdout.strip()
                raise NeverStartedError(
                    f"the head's set-up failed: {reason}" if reason else "Ray has not been started on the head"
                )
            if result.returncode != _SSH_FAILED:
                cause = f"the head ({head.id}) failed to answer: {_without_traceback(result.stderr)}"
                raise HeadError(set_up_failure(result.stdout) or cause)
            known = fleet.known_error(result.stderr)
            if time.monotonic() >= deadline or (known and known.ends_ray_up):
                cause = result.stderr.strip()[-600:] + (f"\n{known.fix}" if known else "")
                raise HeadUnreachableError(f"the head ({head.id}) failed to answer: {cause}")
            time.sleep(fleet.poll_seconds)

    def _script(self, call: str, timeout: float = _TIMEOUT) -> str:
        return self.run(f"python -B {SENT_FOLDER}/{call}", timeout)


def _without_traceback(errors: str) -> str:
    lines = errors.strip().splitlines()
    return "\n".join(lines[-1:] if "Traceback (most recent call last):" in lines else lines)[-600:]


def refuse_newer_protocol(message: str) -> None:
    if (spoken := Versioned.model_validate_json(message).protocol) > PROTOCOL:
        raise LaunchError(
            f"a newer rayform set this cluster up: its head speaks protocol {spoken}, and this one knows {PROTOCOL}."
            " Upgrade rayform here."
        )

"""On the head: brings running workers to the head's software and files. Ray's autoscaler sets a node up only once.

The launcher asks it first to prepare, and then to switch or to discard. A worker that joined meanwhile
catches up afterwards, in the way that a new one is set up.
"""

import functools
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from .. import atomic, paths
from ..messages import UpdatedWorker, UpdateStep, WorkerUpdate
from ..software import places

_AT_ONCE = 50
_STATUS = "RAYFORM-STATUS"


class _WorkerError(Exception):
    pass


class _Updater:
    def __init__(self, update: WorkerUpdate) -> None:
        from ..ray_adapter.runners import Runners

        self._update, self._runners = update, Runners(json.loads(paths.ray_config().read_text()))

    def failures(self, step: UpdateStep) -> list[str]:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return list(filter(None, pool.map(functools.partial(self._failure_of, step), self._update.workers)))

    def _failure_of(self, step: UpdateStep, worker: UpdatedWorker) -> str:
        """Does the step on one worker. One that has been terminated meanwhile does not count."""
        try:
            steps = {"prepare": self._prepare, "switch": self._switch, "discard": self._discard}
            (steps | {"catch up": functools.partial(self._prepare, only_prepares=False)})[step](worker)
        except Exception as error:
            if self._runners.is_terminated(worker.instance):
                return ""
            reason = error if isinstance(error, _WorkerError) else f"it could not be reached ({error})"
            return f"RAYFORM-FAILURE {worker.group} node {worker.instance}: {' '.join(str(reason).split())}"
        return ""

    def _prepare(self, worker: UpdatedWorker, only_prepares: bool = True) -> None:
        runner = self._runners.of(worker)
        runner.send(paths.SENT_FOLDER)
        before = f"export RAYFORM_CONTAINER={worker.container}" + f" {paths.UPDATE_VARIABLE}=" * (not only_prepares)
        for command in self._update.initialization[worker.node_type]:
            _checked(runner.on_the_machine(_reporting(worker, f"{before} && {command}")))
        if worker.gets_new_container:
            runner.start_container()
        _checked(runner.beside_ray(_reporting(worker, " && ".join([before, *self._update.setup[worker.node_type]]))))

    def _switch(self, worker: UpdatedWorker) -> None:
        runner, switch = self._runners.of(worker), f"bash {paths.SENT_FOLDER}/software.sh switch {worker.group}"
        if worker.gets_new_container:
            _checked(runner.on_the_machine(_reporting(worker, f"{self._update.container_script} switch")))
        else:
            _checked(runner.beside_ray(_reporting(worker, "ray stop --force; " * worker.restarts + switch)))

    def _discard(self, worker: UpdatedWorker) -> None:
        if worker.gets_new_container:
            self._runners.of(worker).on_the_machine(f"{self._update.container_script} discard")


def _reporting(worker: UpdatedWorker, command: str) -> str:
    """Ray's runners drop the output of a command that fails."""
    kind = "restart" if worker.restarts else "live"
    return f"export {paths.UPDATE_VARIABLE}={kind}; {{ {command}\n}} 2>&1; echo {_STATUS} $?"


def _checked(output: str) -> None:
    if f"{_STATUS} 0" not in output:
        reasons = re.findall(r"^RAYFORM-FAILURE \S+ (.*)", output, re.MULTILINE)
        raise _WorkerError(reasons[-1] if reasons else output[-500:])


def main() -> None:
    update, stamp = WorkerUpdate.model_validate_json(sys.stdin.read()), paths.state(places.WORKERS_HAVE)
    wanted = places.stamp_of(places.NEXT_PLAN) if places.NEXT_PLAN.exists() else ""
    restarted = [worker.id for worker in update.workers if worker.restarts]
    if update.steps != ["catch up"]:
        if not restarted and stamp.exists() and stamp.read_text() == wanted:
            return
        atomic.write_text(stamp, "")  # Until the switch has finished, a worker may have either.
    updater = _Updater(update) if update.workers else None
    for step in update.steps:
        if step == "switch" and restarted and not update.head_restarts:
            from ..ray_adapter.state import Ray

            ray = Ray()
            ray.forget(restarted)
            ray.shut_down(restarted)
        if updater and (failures := updater.failures(step)):
            print(f"\n{failures[0]}" + f" (and {len(failures) - 1} more)" * (len(failures) > 1))
            return
        if step == "switch":
            atomic.write_text(stamp, wanted)

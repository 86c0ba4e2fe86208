"""Runs on the head beside Ray's autoscaler, and steers it through the limits in the config that it rereads."""

from __future__ import annotations

import contextlib
import itertools
import json
import subprocess
import sys
import time
import traceback
from collections import Counter
from pathlib import Path
from typing import Any

import autoscaler
import autoscaler_log
import ray_state
from group_policy import GroupPolicy
from ray_state import psutil
from shutdown import ShutdownClock
from stall_watch import StallWatch

STATE = Path("~/.rayform").expanduser()
FAILURES = STATE / "failures.log"


class Supervisor:
    def __init__(self) -> None:
        self._gcs = ray_state.connect()
        self._output = autoscaler_log.Follower("monitor.out")
        self._log = autoscaler_log.Follower("monitor.log")
        self._policies: dict[str, GroupPolicy] = {}
        self._own_reasons: dict[str, str] = {}
        self._progress = StallWatch()

    def step(self, now_and_then: bool) -> None:
        if autoscaler.held():
            return
        cluster, now = ray_state.cluster(self._gcs), time.time()
        if self._progress.has_stalled(cluster["autoscaler_round"], now):
            print("Restarting the autoscaler, which has stopped reporting.", flush=True)
            autoscaler.stop()
        if now_and_then:
            autoscaler.start()  # Ray never restarts one that has died.
        text = ray_state.CONFIG.read_text()
        config = json.loads(text)
        groups = {name: group for name, group in config["metadata"]["rayform"]["groups"].items() if name != "head"}
        alive = Counter(node["node_type"] for node in cluster["nodes"])
        starting = Counter(node["node_type"] for node in cluster["starting"])
        for name, group in groups.items():
            if name not in self._policies or self._policies[name].node_types != group["node_types"]:
                self._policies[name] = GroupPolicy(group["node_types"])
            self._policies[name].observe({n["id"] for n in cluster["nodes"] if n["node_type"] in group["node_types"]})
        self._read_logs({each: name for name, group in groups.items() for each in group["node_types"]}, alive, now)

        troubles = {}
        for name, group in groups.items():
            policy = self._policies[name]
            for node_type, (low, high) in policy.limits(group["min"], group["max"], alive, starting, now).items():
                config["available_node_types"][node_type] |= {"min_workers": low, "max_workers": high}
            if trouble := policy.trouble(now):
                troubles[name] = trouble
        # Unless `ray up` has just sent a new one.
        if config != json.loads(text) and ray_state.CONFIG.read_text() == text:
            _replace(ray_state.CONFIG, config)
        _replace(ray_state.TROUBLES, troubles)

    def _read_logs(self, group_of: dict[str, str], alive: Counter[str], now: float) -> None:
        events = list(self._log.new_lines())
        for line in self._output.new_lines():
            if found := autoscaler_log.NODES_OWN_REASON.match(line):
                self._own_reasons[found["group"]] = found["reason"]
        for line in events:
            if (found := autoscaler_log.REFUSED.search(line)) and (group := group_of.get(found["node_type"])):
                self._policies[group].refused(found["node_type"], found["reason"], now)
            elif (found := autoscaler_log.FAILED.search(line)) and (group := group_of.get(found["node_type"])):
                policy, reason = self._policies[group], self._own_reasons.get(group, found["reason"])
                policy.failed(reason, sum(alive[each] for each in policy.node_types), now)
                message = f"group {group}: node {found['instance']} could not join: {reason}"
                with FAILURES.open("a") as file:
                    print(time.strftime("%FT%TZ", time.gmtime(now)), message, file=file)
                ray_state.tell_drivers(self._gcs, f"rayform: {message}")


def _replace(path: Path, data: Any) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(data))
    draft.replace(path)


def _busy(clock: ShutdownClock) -> bool:
    if not ray_state.gcs_process():
        return False
    try:
        gcs = ray_state.connect()
        cluster = ray_state.cluster(gcs)
        # A short job can start and end between two looks.
        clock.last_busy = max(clock.last_busy, ray_state.last_job_end(gcs))
        return bool(autoscaler.held() or cluster["starting"] or cluster["demand"] or ray_state.work())
    except Exception:
        traceback.print_exc()
        return True


def _shut_down_if_due(clock: ShutdownClock) -> bool:
    config = json.loads(ray_state.CONFIG.read_text())
    wanted = config["metadata"]["rayform"]["shutdown"]
    reason = clock.reason(**wanted, busy=bool(wanted["idle"]) and _busy(clock), now=time.time())
    if not reason:
        return False
    print(f"Shutting the cluster down: {reason}.", flush=True)
    autoscaler.hold()
    provider = ray_state.node_provider(config)
    # Twice, as a listing may not yet show the autoscaler's last launch.
    for _ in range(2):
        while workers := provider.non_terminated_nodes({"ray-node-type": "worker"}):
            provider.terminate_nodes(workers)
            time.sleep(1)
        time.sleep(2)
    provider.terminate_nodes(provider.non_terminated_nodes({"ray-node-type": "head"}))
    return True


def run() -> None:
    clock = ShutdownClock(started=(STATE / "started").stat().st_mtime, last_busy=time.time())
    supervisor = None
    for second in itertools.count(1):
        now_and_then = second % 10 == 0
        try:
            if now_and_then and _shut_down_if_due(clock):
                return
            if supervisor is None or (now_and_then and not ray_state.gcs_process()):
                supervisor = Supervisor() if ray_state.gcs_process() else None
            if supervisor:
                supervisor.step(now_and_then)
        except Exception:
            traceback.print_exc()
            if not STATE.exists():  # A local node whose folder was deleted.
                return
        time.sleep(1)


def restart() -> None:
    """The new supervisor remembers no failure, so every group is tried again."""
    pid_file = STATE / "supervisor.pid"
    with contextlib.suppress(FileNotFoundError, psutil.Error):
        old = psutil.Process(int(pid_file.read_text()))
        if __file__ in old.cmdline():
            old.kill()
    ray_state.TROUBLES.unlink(missing_ok=True)
    with (STATE / "supervisor.log").open("ab") as log:
        command = [sys.executable, "-B", __file__, "run"]
        new = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    pid_file.write_text(str(new.pid))


def start() -> None:
    autoscaler.first_start()
    restart()


if __name__ == "__main__":
    {"start": start, "run": run, "restart": restart}[sys.argv[1]]()

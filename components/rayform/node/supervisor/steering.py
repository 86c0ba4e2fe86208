"""Steers Ray's autoscaler through the limits in its config, which it reads again every few seconds."""

import contextlib
import json
import math
import sys
import time
from collections import Counter
from functools import cached_property

from pydantic import TypeAdapter

from .. import atomic, paths
from ..messages import ClusterMetadata, GroupLimits, Trouble
from ..prices import dollars
from ..ray_adapter.autoscaler_log import SetupFailures
from ..ray_adapter.state import Ray, RayState, Refusal
from . import background
from .group_policy import GroupPolicy
from .hourly_cap import OVER_BUDGET
from .meter import Meter

_BY_GROUP = TypeAdapter(dict[str, Trouble])
_STEERED = "rayform_steered"
_USUAL_WAIT = 60


class Steering:
    def __init__(self, ray: Ray, meter: Meter, now: float) -> None:
        self._ray, self._meter, self._started = ray, meter, int(now)
        self._setup_failures = SetupFailures()
        self._policies: dict[str, GroupPolicy] = {}
        self._known_refusals: frozenset[Refusal] = frozenset()
        self._last_state = RayState([], [])
        self._sizes_to_keep: dict[str, int] = {}

    def step(self, state: RayState, now: float) -> None:
        """Tells each group's policy what has happened, and writes the limits and the troubles that follow."""
        text = paths.ray_config().read_text()
        config = json.loads(text)
        metadata = ClusterMetadata.in_config(config)
        groups = {name: group for name, group in metadata.groups.items() if name != "head"}
        alive = Counter(node.node_type for node in state.nodes)
        starting = Counter(node.node_type for node in state.starting)
        if not state.report_version and _has_fallbacks(metadata):
            starting = self._machines_at_the_start - alive
        self._inform_policies(groups, state, alive, now)

        troubles = {}
        for name, group in groups.items():
            policy = self._policies[name]
            minimum = max(group.min, min(group.max, self._size_to_keep(name, group, state)))
            over_budget = ""
            for node_type, (low, high) in policy.limits(minimum, group.max, alive, starting, now).items():
                most, why = self._affordable(node_type, metadata, alive + starting)
                if most < high and (state.waiting or most < low):
                    over_budget = why
                limits = {"min_workers": int(min(low, most)), "max_workers": int(min(high, most))}
                config["available_node_types"][node_type] |= limits
            if (trouble := policy.trouble(now)) or over_budget:
                troubles[name] = (trouble or Trouble()).model_copy(update={"over_budget": over_budget})
        if _has_fallbacks(metadata):
            config["metadata"][_STEERED] = True
        self._last_state = state
        # Unless `ray up` has just sent a new one.
        if config != json.loads(text) and paths.ray_config().read_text() == text:
            atomic.write_text(paths.ray_config(), json.dumps(config))
        if troubles != read_troubles():
            atomic.write_text(paths.state(paths.TROUBLES), _BY_GROUP.dump_json(troubles).decode())

    @cached_property
    def _machines_at_the_start(self) -> Counter[str]:
        """A Ray that has been started again knows no worker until its autoscaler has reported."""
        with background.FIRST_STEPS:
            return self._meter.running()

    def _affordable(self, node_type: str, metadata: ClusterMetadata, in_ray: Counter[str]) -> tuple[float, str]:
        """How many such nodes `budget.hourly` allows, and a reason if it allows no more. It never removes one."""
        prices, hourly = self._meter.prices, metadata.budget.hourly
        if not hourly or not prices:
            return math.inf, ""
        running = self._meter.ledger.counts | in_ray
        room, own = prices.room_for(node_type, hourly, running, metadata.minimums), prices.node_types.get(node_type)
        why = f"another node, at {dollars(own.most if own else None)} an hour, {OVER_BUDGET} ({dollars(hourly)})"
        return running[node_type] + room, "" if room else why

    def _size_to_keep(self, name: str, group: GroupLimits, state: RayState) -> int:
        """Holds a group at its size while a busy node drains. Ray would wait until that node's work had died."""
        draining = {node.id for node in state.draining if node.node_type in group.node_types}
        before = self._last_state
        if not draining:
            self._sizes_to_keep.pop(name, None)
        elif any(node.id in draining and not node.idle for node in before.nodes):
            types = [node.node_type for node in before.nodes] + [node.node_type for node in before.starting]
            size = sum(each in group.node_types for each in types)
            self._sizes_to_keep[name] = max(size, self._sizes_to_keep.get(name, 0))
        return self._sizes_to_keep.get(name, 0)

    def _inform_policies(
        self, groups: dict[str, GroupLimits], state: RayState, alive: Counter[str], now: float
    ) -> None:
        group_of = {node_type: name for name, group in groups.items() for node_type in group.node_types}
        for name, group in groups.items():
            if name not in self._policies or self._policies[name].node_types != group.node_types:
                self._policies[name] = GroupPolicy(group.node_types)
            self._policies[name].observe({node.id for node in state.nodes if node.node_type in group.node_types})

        for refusal in sorted(state.refusals - self._known_refusals, key=lambda each: each.time):
            # An older one is from the autoscaler that an update has just stopped.
            if refusal.time >= self._started and refusal.node_type in group_of and OVER_BUDGET not in refusal.reason:
                self._policies[group_of[refusal.node_type]].refused(refusal.node_type, refusal.reason, now)
        self._known_refusals = state.refusals

        for failure in self._setup_failures.new(group_of):
            policy = self._policies[failure.group]
            policy.failed(failure.reason, sum(alive[each] for each in policy.node_types), now)
            message = f"group {failure.group}: node {failure.instance} could not join: {failure.reason}"
            with paths.state("failures.log").open("a") as file:
                print(time.strftime("%FT%TZ", time.gmtime(now)), message, file=file)
            self._ray.tell_jobs(f"rayform: {message}")


def _has_fallbacks(metadata: ClusterMetadata) -> bool:
    return any(len(group.node_types) > 1 for group in metadata.groups.values())


def wait_until_steered() -> None:
    """For the autoscaler. A new config allows no node of a fallback type, so it would remove those that run."""
    tell_at = time.monotonic() + _USUAL_WAIT
    while True:
        with contextlib.suppress(OSError, ValueError):  # It is being sent.
            config = json.loads(paths.ray_config().read_text())
            if _STEERED in config["metadata"] or not _has_fallbacks(ClusterMetadata.in_config(config)):
                return
        if time.monotonic() >= tell_at:
            print("No node is added or removed: the autoscaler is waiting for rayform's supervisor.", file=sys.stderr)
            tell_at = math.inf
        time.sleep(0.1)


def read_troubles() -> dict[str, Trouble]:
    path = paths.state(paths.TROUBLES)
    return _BY_GROUP.validate_json(path.read_text()) if path.exists() else {}

"""Reads failed set-ups from the autoscaler's logs. Ray reports refused launches in its state, but not these."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from .. import paths

_RAYS_LINE = re.compile(
    r"->RAY_INSTALL_FAILED \(id=\S+, type=(?P<node_type>\S+), cloud_instance_id=(?P<instance>\S*), "
    r".*?\): (?P<reason>.*)"
)
_NODES_OWN_LINE = re.compile(r"^RAYFORM-FAILURE (?P<group>\S+) (?P<reason>.*)")


@dataclass(frozen=True)
class SetupFailure:
    group: str
    instance: str
    reason: str


class SetupFailures:
    def __init__(self) -> None:
        self._log, self._output = _Follower("monitor.log"), _Follower("monitor.out")
        self._own_reasons: dict[str, str] = {}

    def new(self, group_of: Mapping[str, str]) -> Iterator[SetupFailure]:
        """Yields the failures since the last call. `group_of` maps node types to their groups."""
        events = list(self._log.new_lines())
        for line in self._output.new_lines():
            if found := _NODES_OWN_LINE.match(line):
                self._own_reasons[found["group"]] = found["reason"]
        for line in events:
            if (found := _RAYS_LINE.search(line)) and (group := group_of.get(found["node_type"])):
                yield SetupFailure(group, found["instance"], self._own_reasons.get(group, found["reason"]))


class _Follower:
    def __init__(self, name: str) -> None:
        self._path = paths.ray_logs() / name
        self._position = self._path.stat().st_size if self._path.exists() else 0

    def new_lines(self) -> Iterator[str]:
        if not self._path.exists():
            return
        if self._path.stat().st_size < self._position:  # rotated
            self._position = 0
        with self._path.open("rb") as file:
            file.seek(self._position)
            for line in file:
                if line.endswith(b"\n"):
                    self._position += len(line)
                    yield line.decode(errors="replace").strip()

"""Says what an update does to a running cluster, by comparing the fingerprints of two specs."""

from dataclasses import dataclass
from enum import Enum

from rayform.core.names import group_id
from rayform.node.messages import Fingerprint
from rayform.spec import HEAD


class Effect(Enum):
    NONE = "nothing changes"
    LIVE = "applied live; running jobs are not touched"
    GROUPS = "some worker nodes are replaced; the head and the other groups keep running"
    REBUILD = "the cluster is rebuilt; every node is replaced"
    REPLACE = "the old cluster is removed, and then a new one is made"


@dataclass(frozen=True)
class Change:
    effect: Effect
    stale: frozenset[str] = frozenset()
    """The ids of the groups that changed or were removed."""

    @property
    def ends_all_nodes(self) -> bool:
        return self.effect in (Effect.REBUILD, Effect.REPLACE)

    def ends_nodes_of(self, group: str) -> bool:
        return self.ends_all_nodes or group_id(group) in self.stale


def classify(old: Fingerprint, new: Fingerprint) -> Change:
    if old.home != new.home:
        return Change(Effect.REPLACE)
    stale = frozenset(group for group, settings in old.groups.items() if new.groups.get(group) != settings)
    if group_id(HEAD) in stale:
        return Change(Effect.REBUILD)
    if stale:
        return Change(Effect.GROUPS, stale)
    return Change(Effect.NONE if old == new else Effect.LIVE)

"""Says what an update does to a running cluster, by comparing the fingerprints of two specs."""

from dataclasses import dataclass
from enum import Enum

from rayform.core.names import group_id, group_ids, spare_group_id
from rayform.node.messages import Fingerprint, Outline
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
    """The groups whose settings changed."""
    removed: int = 0
    """How many groups are gone. A fingerprint does not hold their names."""
    is_overdue: bool = False
    """Whether it sets a `shutdown.after` that the cluster has reached already, or will within the warning time."""

    @property
    def replaces_all_nodes(self) -> bool:
        return self.effect in (Effect.REBUILD, Effect.REPLACE)

    @property
    def ends_all_nodes(self) -> bool:
        return self.replaces_all_nodes or self.is_overdue

    @property
    def is_disruptive(self) -> bool:
        return self.ends_all_nodes or self.effect is Effect.GROUPS


def classify(old: Fingerprint, wanted: Outline) -> Change:
    new = wanted.fingerprint
    if old.home != new.home:
        return Change(Effect.REPLACE)
    stale, unclaimed = set(), set(old.groups)
    for name, new_id in group_ids(wanted.groups).items():
        # Its id changes when a group that shares its usual one comes or goes.
        old_id = next((each for each in (spare_group_id(name), group_id(name)) if each in old.groups), None)
        unclaimed.discard(old_id)
        as_written = new.as_written.get(new_id) if old_id == new_id else None
        if old_id and old.groups[old_id] not in (new.groups[new_id], as_written):
            stale.add(name)
    if old.groups == new.as_written:
        stale.clear()
    if HEAD in stale:
        return Change(Effect.REBUILD)
    if stale or unclaimed:
        return Change(Effect.GROUPS, frozenset(stale), len(unclaimed))
    return Change(Effect.NONE if old.to_tags() == new.to_tags() else Effect.LIVE)

"""Says what an update does to a running cluster, by comparing the fingerprints of two specs."""

from dataclasses import dataclass
from enum import Enum, auto

from packaging.specifiers import SpecifierSet

from rayform.core.names import group_id, group_ids, spare_group_id
from rayform.node.messages import Fingerprint, Outline
from rayform.node.software.recipe import Applied, GroupDigests, only_adds
from rayform.spec import HEAD


class Effect(Enum):
    NONE = "nothing changes"
    LIVE = "applied live; running jobs are not touched"
    ENVIRONMENT = "the nodes get a new environment; running jobs keep the one that they have"
    RESTART = "Ray restarts on the same machines, which keep their disks"
    GROUPS = "some worker nodes are replaced; the head and the other groups keep running"
    REBUILD = "the cluster is rebuilt; every node is replaced"
    REPLACE = "the old cluster is removed, and then a new one is made"


@dataclass(frozen=True)
class Change:
    effect: Effect
    stale: frozenset[str] = frozenset()
    """The groups whose nodes are replaced."""
    removed: int = 0
    """How many groups are gone. A fingerprint does not hold their names."""
    restarted: frozenset[str] = frozenset()
    """The groups on whose machines Ray restarts. With the head, that is all which are not stale."""
    new_containers: frozenset[str] = frozenset()
    """Those of them that also get a new container."""
    undoes_a_command: bool = False
    """Whether nodes are replaced because a command that has run on them was changed or removed."""
    is_overdue: bool = False
    """Whether it sets a `shutdown.after` that the cluster has reached already, or will within the warning time."""
    is_over_budget: bool = False
    """The same for a `budget.total`."""

    @property
    def replaces_all_nodes(self) -> bool:
        return self.effect in (Effect.REBUILD, Effect.REPLACE)

    @property
    def ends_all_work(self) -> bool:
        return self.replaces_all_nodes or self.is_overdue or self.is_over_budget or HEAD in self.restarted

    @property
    def is_disruptive(self) -> bool:
        return self.ends_all_work or self.effect in (Effect.GROUPS, Effect.RESTART)


class _Need(Enum):
    NOTHING = auto()
    ENVIRONMENT = auto()
    RESTART = auto()
    CONTAINER = auto()
    MACHINE = auto()


def classify(old: Fingerprint, wanted: Outline, applied: Applied | None = None) -> Change:
    """Without `applied`, the software is taken to be the wanted one."""
    new = wanted.fingerprint
    if old.home != new.home:
        return Change(Effect.REPLACE)
    stale, removed = _machines(old, wanted)
    needs = _needs(applied, wanted) if applied else {}
    undone = {name for name, need in needs.items() if need is _Need.MACHINE}
    stale |= undone
    if HEAD in stale:
        return Change(Effect.REBUILD, undoes_a_command=HEAD in undone)
    restarted = {name for name, need in needs.items() if need in (_Need.RESTART, _Need.CONTAINER)}
    restarted = (set(needs) if HEAD in restarted else restarted) - stale
    # Format 1 has installed into the container itself.
    containers = {
        name
        for name in restarted
        if needs[name] is _Need.CONTAINER or (applied and not applied.can_switch and new.software[name].container)
    }
    effects = {
        Effect.GROUPS: stale or removed,
        Effect.RESTART: restarted,
        Effect.ENVIRONMENT: _Need.ENVIRONMENT in needs.values(),
        Effect.LIVE: old.to_tags() != new.to_tags(),
    }
    effect = next((each for each, applies in effects.items() if applies), Effect.NONE)
    return Change(effect, frozenset(stale), removed, frozenset(restarted), frozenset(containers), bool(undone))


def _machines(old: Fingerprint, wanted: Outline) -> tuple[set[str], int]:
    """The groups whose machines have changed, and how many groups are gone."""
    new = wanted.fingerprint
    stale, unclaimed = set(), set(old.groups)
    for name, new_id in group_ids(wanted.groups).items():
        # Its id changes when a group that shares its usual one comes or goes.
        old_id = next((each for each in (spare_group_id(name), group_id(name)) if each in old.groups), None)
        unclaimed.discard(old_id)
        in_format_1 = [each.get(new_id) for each in new.format_1 if old_id == new_id]
        if old_id and old.groups[old_id] not in (new.groups[new_id], *in_format_1):
            stale.add(name)
    return set() if old.groups in new.format_1 else stale, len(unclaimed)


def _needs(applied: Applied, wanted: Outline) -> dict[str, _Need]:
    has_its_ray = SpecifierSet(wanted.rays).contains(applied.ray, prereleases=True)
    needs = {}
    for name, new in wanted.fingerprint.software.items():
        if old := applied.groups.get(name):
            need = _need(old, new)
            is_too_little = not has_its_ray or (need is _Need.ENVIRONMENT and not applied.can_switch)
            needs[name] = _Need.RESTART if is_too_little and need in (_Need.NOTHING, _Need.ENVIRONMENT) else need
    return needs


def _need(old: GroupDigests, new: GroupDigests) -> _Need:
    keeps_setup = only_adds(old.setup, new.setup)
    removes_nothing = set(old.apt) <= set(new.apt) and set(old.mounts) <= set(new.mounts)
    if not only_adds(old.host_setup, new.host_setup) or not (keeps_setup or new.container):
        return _Need.MACHINE
    # A running container would not see a disk that a new `host_setup` command has mounted.
    if new.container and not (
        keeps_setup and removes_nothing and (old.container, old.host_setup) == (new.container, new.host_setup)
    ):
        return _Need.CONTAINER
    if old.runtime != new.runtime or not removes_nothing:
        return _Need.RESTART
    return _Need.NOTHING if old == new else _Need.ENVIRONMENT

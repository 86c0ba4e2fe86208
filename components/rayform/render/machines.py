"""The checks on a group's machines that hold on every cloud."""

from collections.abc import Callable, Iterable, Iterator

from rayform.render.model import Machine
from rayform.spec import Group, Key, Problem
from rayform.spec.problems import did_you_mean


def check_machines(
    key: Key, group: Group, find: Callable[[str], Machine | None], known: Iterable[str], kind: str, example: str
) -> Iterator[Problem]:
    if not group.machine:
        yield Problem((*key, "machine"), f"is required; name a type such as {example}")
    if len(set(group.machine)) < len(group.machine):
        yield Problem((*key, "machine"), "lists a type twice; keep one")
    if group.capacity_reservation and group.spot:
        yield Problem((*key, "capacity_reservation"), "holds on-demand machines; remove it, or spot")
    for name in group.machine:
        machine = find(name)
        if not machine:
            hint = did_you_mean(name, known) or f"types look like {example}"
            yield Problem((*key, "machine"), f"{name!r} is not a known {kind}; {hint}")
        elif machine.architecture not in ("x86_64", "arm64"):
            yield Problem((*key, "machine"), f"{name} does not run Linux; choose another type")
        elif (group.object_store_gb or 0) * 1024 > machine.memory_mib * 0.75:
            yield Problem((*key, "object_store_gb"), f"is over 75% of the memory of {name}; lower it")

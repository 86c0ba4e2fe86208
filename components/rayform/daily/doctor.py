"""What `rayform doctor` finds."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from rayform.launch.fleet import missing
from rayform.render.model import Choice, choices
from rayform.spec import ClusterSpec


@dataclass(frozen=True)
class Verdict:
    result: Literal["ok", "warning", "failed"]
    subject: str
    detail: str


def of_tools(tools: Mapping[str, str]) -> Iterator[Verdict]:
    for tool, mend in tools.items():
        absent = missing({tool: mend})
        yield Verdict("failed" if absent else "ok", tool, absent[0] if absent else "on the PATH")


def vcpus_at_most(spec: ClusterSpec, counts_as: Callable[[Choice], tuple[str, int] | None]) -> Counter[str]:
    """By quota, with each group at its max on the choice that weighs most on that quota."""
    needs: dict[str, Counter[str]] = {name: Counter() for name in spec.groups}
    for choice in choices(spec):
        if counted := counts_as(choice):
            quota, cpus = counted
            needs[choice.group] |= Counter({quota: cpus * getattr(spec.groups[choice.group], "max", 1)})
    return sum(needs.values(), Counter())


def of_quota(name: str, needed: int, limit: float) -> Verdict:
    detail = f"the spec's maximum needs {needed} vCPUs, and the limit is {limit:.0f}"
    if needed > limit:
        return Verdict("failed", f"quota {name}", f"{detail}; ask for more, or lower `max`")
    return Verdict("ok", f"quota {name}", detail)

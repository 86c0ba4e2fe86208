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
    for tool, fix in tools.items():
        absent = missing({tool: fix})
        yield Verdict("failed" if absent else "ok", tool, absent[0] if absent else "on the PATH")


def needs_at_most(spec: ClusterSpec, one_node: Callable[[Choice], Mapping[str, int]]) -> Counter[str]:
    """By quota, with each group at its max on the choice that weighs most on that quota."""
    needs: dict[str, Counter[str]] = {name: Counter() for name in spec.groups}
    for choice in choices(spec):
        nodes = getattr(spec.groups[choice.group], "max", 1)
        needs[choice.group] |= Counter({quota: amount * nodes for quota, amount in one_node(choice).items()})
    return sum(needs.values(), Counter())


def of_quota(name: str, needed: int, limit: float, unit: str = "vCPUs") -> Verdict:
    detail = f"the spec's maximum needs {needed} {unit}, and the limit is {limit:.0f}"
    if needed > limit:
        return Verdict("failed", f"quota {name}", f"{detail}; ask for more, or lower `max`")
    return Verdict("ok", f"quota {name}", detail)

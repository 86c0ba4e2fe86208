"""What `rayform doctor` finds."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from rayform.core.machines import Choice, choices
from rayform.spec import ClusterSpec, Finding
from rayform.spec.findings import Severity


def verdict(severity: Severity, subject: str, detail: str, fix: str = "") -> Finding:
    return Finding((subject,), detail, fix, severity)


def of_tools(tools: Mapping[str, str]) -> Iterator[Finding]:
    for tool, fix in tools.items():
        yield (
            verdict("ok", tool, "on the PATH") if shutil.which(tool) else verdict("error", tool, "not on the PATH", fix)
        )


def needs_at_most(spec: ClusterSpec, one_node: Callable[[Choice], Mapping[str, int]]) -> Counter[str]:
    """Adds up what the spec can use of each quota, with each group at its max on the choice that weighs most."""
    needs: dict[str, Counter[str]] = {name: Counter() for name in spec.groups}
    for choice in choices(spec):
        nodes = getattr(spec.groups[choice.group], "max", 1)
        needs[choice.group] |= Counter({quota: amount * nodes for quota, amount in one_node(choice).items()})
    return sum(needs.values(), Counter())


def of_quota(name: str, needed: int, limit: float, unit: str = "vCPUs") -> Finding:
    detail = f"the spec's maximum needs {needed} {unit}, and the limit is {limit:.0f}"
    if needed > limit:
        return verdict("error", f"quota {name}", detail, "ask for more, or lower `max`")
    return verdict("ok", f"quota {name}", detail)

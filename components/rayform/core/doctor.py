"""What `rayform doctor` finds."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rayform.spec import Finding
from rayform.spec.findings import Severity


def verdict(severity: Severity, subject: str, detail: str, fix: str = "") -> Finding:
    return Finding((subject,), detail, fix, severity)


def of_tools(tools: Mapping[str, str]) -> Iterator[Finding]:
    for tool, fix in tools.items():
        yield (
            verdict("ok", tool, "on the PATH") if shutil.which(tool) else verdict("error", tool, "not on the PATH", fix)
        )


@dataclass(frozen=True)
class Quota:
    limit: float
    used_by_others: float


def of_quota(name: str, needed: int, quota: Quota, unit: str) -> Finding:
    free = max(0, quota.limit - quota.used_by_others)
    detail = f"the spec's maximum needs {needed} {unit}, and {free:.0f} of {quota.limit:.0f} are free for it"
    if needed <= free:
        return verdict("ok", f"quota for {name}", detail)
    fix = (
        "ask for more, or lower `max`" if needed > quota.limit else "ask for more, lower `max`, or stop other machines"
    )
    return verdict("error", f"quota for {name}", detail, fix)

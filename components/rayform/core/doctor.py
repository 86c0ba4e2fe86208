"""What `rayform doctor` finds."""

import shutil
from collections.abc import Iterator, Mapping

from rayform.spec import Finding
from rayform.spec.findings import Severity


def verdict(severity: Severity, subject: str, detail: str, fix: str = "") -> Finding:
    return Finding((subject,), detail, fix, severity)


def of_tools(tools: Mapping[str, str]) -> Iterator[Finding]:
    for tool, fix in tools.items():
        yield (
            verdict("ok", tool, "on the PATH") if shutil.which(tool) else verdict("error", tool, "not on the PATH", fix)
        )


def of_quota(name: str, needed: int, limit: float, unit: str = "vCPUs") -> Finding:
    detail = f"the spec's maximum needs {needed} {unit}, and the limit is {limit:.0f}"
    if needed > limit:
        return verdict("error", f"quota {name}", detail, "ask for more, or lower `max`")
    return verdict("ok", f"quota {name}", detail)

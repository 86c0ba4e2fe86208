"""How much of each machine is in use, as Ray's dashboard has measured it."""

from typing import Any

from ..messages import RayNode, Usage
from .state import ask_dashboard


def add_usage(nodes: list[RayNode]) -> None:
    """A node that has not reported yet gets none, and neither does any if the dashboard is slow to answer."""
    try:
        summary = ask_dashboard("GET", "/nodes?view=summary")["data"]["summary"]
    except OSError:
        return
    reports = {each["raylet"]["nodeId"]: each for each in summary if "raylet" in each}
    for node in nodes:
        report = reports.get(node.id, {})
        node.started = float(report.get("raylet", {}).get("startTimeMs", 0)) / 1000 or None
        node.in_use = _usage(report) if "mem" in report else None


def _usage(report: dict[str, Any]) -> Usage:
    total, available = report["mem"][:2]
    disk = report["disk"]["/"]
    gpus = [each["utilizationGpu"] for each in report.get("gpus") or [] if each.get("utilizationGpu") is not None]
    return Usage(
        cpu_percent=report["cpu"],
        gpu_percent=sum(gpus) / len(gpus) if gpus else None,
        memory_bytes=(total - available, total),
        disk_bytes=(disk["used"], disk["total"]),
    )

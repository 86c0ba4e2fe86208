"""Looks at the cluster while the program runs: has it drifted, and what will this update do to it?"""

import uuid

from pydantic import BaseModel, Field

from rayform.core.changes import Effect, classify
from rayform.core.errors import LaunchError
from rayform.core.names import group_id
from rayform.launch.fleet import OpenFleet
from rayform.launch.request import Request, Secrets
from rayform.node.messages import Fingerprint

LAUNCH_TAG = "rayform-launch"


class DriftReport(BaseModel):
    launch_id: str = Field(default_factory=lambda: uuid.uuid4().hex[:16])
    """An input of `up`. It is the head's own, so a healthy cluster shows no change. With no head it is new."""
    news: str = ""
    """What to tell the user."""
    disruptive: bool = False


def check_drift(request: Request, secrets: Secrets, open_fleet: OpenFleet) -> DriftReport:
    try:
        nodes = open_fleet(request, secrets).nodes()
    except LaunchError as error:
        return DriftReport(news=f"could not see whether the cluster is running: {error}")
    head = next((node for node in nodes if node.is_head and node.running), None)
    if not head:
        orphans = f", after removing the {len(nodes)} node(s) left from the last one" if nodes else ""
        return DriftReport(news=f"{request.cluster} has no running head; a cluster is started{orphans}")
    report = DriftReport(launch_id=head.tags[LAUNCH_TAG]) if LAUNCH_TAG in head.tags else DriftReport()
    running = Fingerprint.from_tags(head.tags)
    if not running or (change := classify(running, request.outline.fingerprint)).effect is Effect.NONE:
        return report
    report.news, report.disruptive = f"{request.cluster}: {change.effect.value}", change.effect is not Effect.LIVE
    if change.effect is Effect.GROUPS:
        changed = [name for name in request.outline.groups if group_id(name) in change.stale]
        removed = len(change.stale) - len(changed)
        report.news += f" (groups: {', '.join(changed + ([f'{removed} removed'] if removed else []))})"
    return report

"""Looks at the cluster while the program runs: has it drifted, and what will this update do to it?"""

import uuid

from pydantic import BaseModel

from rayform.launch.errors import LaunchError
from rayform.launch.request import Request, Secrets
from rayform.render.changes import Effect, Fingerprint, classify, group_id
from rayform.targets import open_fleet

LAUNCH_TAG = "rayform-launch"


class Sighting(BaseModel):
    launch_id: str
    """The head's own, so a healthy cluster shows no change. With no head it is new, so `up` runs."""
    news: str = ""
    disruptive: bool = False


def look(request: Request, secrets: Secrets) -> Sighting:
    new_id = uuid.uuid4().hex[:16]
    try:
        fleet = open_fleet(request, secrets)
        nodes = fleet.nodes()
    except LaunchError as error:
        return Sighting(launch_id=new_id, news=f"could not see whether the cluster is running: {error}")
    head = next((node for node in nodes if node.is_head and node.running), None)
    if not head:
        orphans = f", after removing the {len(nodes)} node(s) left from the last one" if nodes else ""
        return Sighting(launch_id=new_id, news=f"{request.cluster} has no running head; a cluster is started{orphans}")
    launch_id, running = head.tags.get(LAUNCH_TAG, new_id), Fingerprint.from_tags(head.tags)
    if not running or (change := classify(running, request.fingerprint)).effect is Effect.NONE:
        return Sighting(launch_id=launch_id)
    news = f"{request.cluster}: {change.effect.value}"
    if change.effect is Effect.GROUPS:
        changed = [name for name in request.groups if group_id(name) in change.stale]
        removed = len(change.stale) - len(changed)
        news += f" (groups: {', '.join(changed + ([f'{removed} removed'] if removed else []))})"
    return Sighting(launch_id=launch_id, news=news, disruptive=change.effect is not Effect.LIVE)

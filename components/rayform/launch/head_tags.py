"""The tags that say what a head runs, so that a preview can compare without connecting to it."""

import time
from dataclasses import replace

from rayform.core.changes import Change, classify
from rayform.launch.fleet import Node
from rayform.node.agent.messages import ENDING_NOTICE
from rayform.node.messages import Fingerprint, Outline

LAUNCH_TAG = "rayform-launch"
_AFTER_TAG = "rayform-shutdown-after"


def tags_for(outline: Outline, launch_id: str) -> dict[str, str]:
    return outline.fingerprint.to_tags() | {LAUNCH_TAG: launch_id, _AFTER_TAG: str(outline.shutdown.after or 0)}


def has_new_time_limit(head: Node, wanted: Outline) -> bool:
    return head.tags.get(_AFTER_TAG) != str(wanted.shutdown.after or 0)


def change_from(running: Fingerprint, head: Node, wanted: Outline) -> Change:
    change, after = classify(running, wanted), wanted.shutdown.after
    if after and not change.replaces_all_nodes and running.everything != wanted.fingerprint.everything:
        is_reached = time.time() + ENDING_NOTICE >= head.launched + after
        return replace(change, is_overdue=is_reached and has_new_time_limit(head, wanted))
    return change

"""The tags that say what a head runs, so that a preview can compare without connecting to it."""

import time
from dataclasses import asdict, replace

from packaging.specifiers import SpecifierSet

from rayform.core.changes import Change, classify
from rayform.core.names import digest
from rayform.launch.fleet import Node
from rayform.node.agent.messages import ENDING_NOTICE
from rayform.node.messages import ClusterMetadata, Fingerprint, Outline
from rayform.node.software.recipe import Applied

LAUNCH_TAG = "rayform-launch"
_AFTER_TAG = "rayform-shutdown-after"
_SOFTWARE_TAG = "rayform-software"
_RAY_TAG = "rayform-ray"


def tags_for(metadata: ClusterMetadata, launch_id: str) -> dict[str, str]:
    return metadata.fingerprint.to_tags() | {
        LAUNCH_TAG: launch_id,
        _AFTER_TAG: str(metadata.shutdown.after or 0),
        _SOFTWARE_TAG: _software_digest(metadata),
        _RAY_TAG: metadata.ray.replace(".", "_"),  # A label on GCP cannot hold a dot.
    }


def has_new_time_limit(head: Node, wanted: Outline) -> bool:
    return head.tags.get(_AFTER_TAG) != str(wanted.shutdown.after or 0)


def ray_to_keep(head: Node, wanted: Outline) -> str | None:
    """The head's Ray, if that is known and will do."""
    running = head.tags.get(_RAY_TAG, "").replace("_", ".")
    return running if running and SpecifierSet(wanted.rays).contains(running, prereleases=True) else None


def has_other_software(head: Node, wanted: Outline) -> bool:
    """If so, only the head itself can say what differs. In format 1, the fingerprint covers the software."""
    if _SOFTWARE_TAG not in head.tags:
        return LAUNCH_TAG not in head.tags
    return head.tags[_SOFTWARE_TAG] != _software_digest(wanted) or not ray_to_keep(head, wanted)


def change_from(running: Fingerprint, head: Node, wanted: Outline, applied: Applied | None) -> Change:
    change, after = classify(running, wanted, applied), wanted.shutdown.after
    if after and not change.replaces_all_nodes and running.everything != wanted.fingerprint.everything:
        is_reached = time.time() + ENDING_NOTICE >= head.launched + after
        return replace(change, is_overdue=is_reached and has_new_time_limit(head, wanted))
    return change


def _software_digest(outline: Outline) -> str:
    return digest({name: asdict(each) for name, each in outline.fingerprint.software.items()})

"""The GCP part of a hand-written Ray cluster file: its faults, and its meaning in a spec."""

from typing import Any

from rayform.gcp.config import AUTOSCALER_SDK
from rayform.migrate.gcp.groups import group, is_prepared
from rayform.migrate.gcp.rules import findings
from rayform.migrate.gcp.settings import buckets, section

__all__ = [
    "DEFAULT_NODE_TYPES",
    "RAY_DETECTS_RESOURCES",
    "SDK_PACKAGE",
    "buckets",
    "findings",
    "group",
    "is_prepared",
    "section",
]

_IMAGE = "projects/deeplearning-platform-release/global/images/family/common-cpu"
_DISK = {"boot": True, "autoDelete": True, "initializeParams": {"diskSizeGb": 50, "sourceImage": _IMAGE}}
DEFAULT_NODE_TYPES: dict[str, Any] = {
    "ray_head_default": {"machineType": "n1-standard-2", "disks": [_DISK]},
    "ray_worker_small": {"machineType": "n1-standard-2", "disks": [_DISK], "scheduling": {"preemptible": True}},
}
SDK_PACKAGE = AUTOSCALER_SDK
RAY_DETECTS_RESOURCES = False

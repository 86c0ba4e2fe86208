"""The AWS part of a hand-written Ray cluster file: its faults, and its meaning in a spec."""

from typing import Any

from rayform.aws.config import AUTOSCALER_SDK
from rayform.migrate.aws.groups import group, is_prepared
from rayform.migrate.aws.rules import findings
from rayform.migrate.aws.settings import buckets, section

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

DEFAULT_NODE_TYPES: dict[str, Any] = {
    "ray.head.default": {
        "InstanceType": "m5.large",
        "BlockDeviceMappings": [{"DeviceName": "/dev/sda1", "Ebs": {"VolumeSize": 256}}],
    },
    "ray.worker.default": {"InstanceType": "m5.large", "InstanceMarketOptions": {"MarketType": "spot"}},
}
SDK_PACKAGE = AUTOSCALER_SDK
RAY_DETECTS_RESOURCES = True

"""The head's permissions and IAM conditions, as pure functions."""

import json
from typing import TYPE_CHECKING

from rayform.spec.storage import normal_bucket_path

if TYPE_CHECKING:
    from pulumi_gcp.storage import BucketIAMMemberConditionArgsDict

ON_WORKERS = (
    "compute.disks.create",
    "compute.disks.setLabels",
    "compute.instances.create",
    "compute.instances.delete",
    "compute.instances.get",
    "compute.instances.setLabels",
    "compute.instances.setMetadata",
    "compute.instances.setServiceAccount",
    "compute.instances.setTags",
)
"""Granted only on what is `named` as a worker of the cluster."""


def on_project(own_images: bool, placement: bool) -> list[str]:
    """What an IAM condition cannot narrow by name."""
    return [
        "compute.instances.list",
        "compute.zoneOperations.get",
        *(["compute.images.useReadOnly"] if own_images else []),
        *(["compute.resourcePolicies.use"] if placement else []),
    ]


def named(project: str, zone: str, prefix: str) -> str:
    """Gives a condition on nodes and disks by name. Ray names each after its cluster and its kind."""
    return " || ".join(
        f'resource.name.startsWith("projects/{project}/zones/{zone}/{kind}/ray-{prefix}-")'
        for kind in ("instances", "disks")
    )


def bucket_name(path: str) -> str:
    return normal_bucket_path(path).partition("/")[0]


def prefix_condition(path: str) -> "BucketIAMMemberConditionArgsDict | None":
    """Covers what is below the prefix, and its own name: pyarrow asks for that first, and gives up if it is denied."""
    bucket, _, prefix = normal_bucket_path(path).partition("/")
    if not prefix:
        return None
    name = f"projects/_/buckets/{bucket}/objects/{prefix}"
    # JSON's string literals are also CEL's.
    itself, below = (json.dumps(text, ensure_ascii=False) for text in (name, f"{name}/"))
    return {"title": "rayform prefix", "expression": f"resource.name == {itself} || resource.name.startsWith({below})"}

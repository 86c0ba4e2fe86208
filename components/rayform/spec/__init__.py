"""What the user writes: strict, frozen models and the reader that fills them."""

from rayform.spec.aws import AwsSettings
from rayform.spec.cluster import HEAD, ClusterSpec, Group, Head, Spot, WorkerGroup, group_key
from rayform.spec.findings import Finding, Key, SpecError
from rayform.spec.gcp import GcpSettings
from rayform.spec.load import Document, load_spec
from rayform.spec.slurm import SlurmSettings
from rayform.spec.storage import Buckets

__all__ = [
    "HEAD",
    "AwsSettings",
    "Buckets",
    "ClusterSpec",
    "Document",
    "Finding",
    "GcpSettings",
    "Group",
    "Head",
    "Key",
    "SlurmSettings",
    "SpecError",
    "Spot",
    "WorkerGroup",
    "group_key",
    "load_spec",
]

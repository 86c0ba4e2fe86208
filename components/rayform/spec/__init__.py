"""What the user writes: strict, frozen models and the reader that fills them."""

from rayform.spec.aws import AwsSettings
from rayform.spec.cluster import HEAD, ClusterSpec, Group, Head, Spot, WorkerGroup, group_key
from rayform.spec.gcp import GcpSettings
from rayform.spec.load import Document, load_spec
from rayform.spec.problems import Key, Problem, SpecError
from rayform.spec.slurm import SlurmSettings
from rayform.spec.storage import Buckets

__all__ = [
    "HEAD",
    "AwsSettings",
    "Buckets",
    "ClusterSpec",
    "Document",
    "GcpSettings",
    "Group",
    "Head",
    "Key",
    "Problem",
    "SlurmSettings",
    "SpecError",
    "Spot",
    "WorkerGroup",
    "group_key",
    "load_spec",
]

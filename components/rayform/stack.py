"""The whole program of a stack that holds one cluster."""

import json
from pathlib import Path

import pulumi

from rayform.cluster import RayCluster
from rayform.node.quick_exit import skip_the_last_collection
from rayform.spec import Document, SpecError
from rayform.spec.load import SECRET_OVERRIDE


def run() -> RayCluster:
    """Deploys `rayform:spec` with `rayform:overrides` and exports the cluster's outputs."""
    skip_the_last_collection()
    config = pulumi.Config("rayform")
    stack_file = f"Pulumi.{pulumi.get_stack()}.yaml"
    path = config.get("spec")
    if not path:
        raise pulumi.RunError(f"{stack_file}: rayform:spec: is required; run `pulumi config set rayform:spec FILE`")
    if pulumi.runtime.is_config_secret("rayform:overrides"):
        raise pulumi.RunError(f"{stack_file}: rayform:overrides: {SECRET_OVERRIDE}")
    try:
        overrides = json.loads(config.get("overrides") or "{}")
    except ValueError:
        overrides = None
    try:
        document = Document.read(Path(path)).overridden(overrides, f"{stack_file} (rayform:overrides)")
    except SpecError as error:
        raise pulumi.RunError(str(error)) from None

    cluster = RayCluster("ray", document)
    for name, value in cluster.outputs.items():
        pulumi.export(name, value)
    return cluster

"""The whole program of a stack that holds one cluster."""

import json
from pathlib import Path

import pulumi

from rayform.cluster import RayCluster
from rayform.launch.specs_job import RERUN_VARIABLE, wants_rerun
from rayform.node.jobs import SPECS_JOB
from rayform.node.quick_exit import skip_the_last_collection
from rayform.spec import ClusterSpec, Document, SpecError
from rayform.spec.load import SECRET_OVERRIDE, merge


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

    if wants_rerun() and not merge(document.data, overrides).get("job"):
        raise pulumi.RunError(f"{RERUN_VARIABLE} is set, but {path} has no `job`; add one, or unset the variable")

    cluster = RayCluster("ray", document)
    for name, value in cluster.outputs.items():
        pulumi.export(name, value)
    # Pulumi ends with the outputs, in alphabetical order.
    pulumi.export("your_next_command", _next_command(cluster.spec, pulumi.get_stack()))
    return cluster


def _next_command(spec: ClusterSpec, stack: str) -> str:
    if not spec.launch:
        by_hand = f"pulumi stack output batch_script -s {stack} | sbatch"
        return by_hand if spec.slurm else f"ray up $(rayform config -s {stack})"
    return f"rayform logs -s {stack} --follow {SPECS_JOB}" if spec.job else f"rayform submit -s {stack} -- ray status"

"""RayCluster: picks the target and wires the parts."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pulumi

from rayform.core.names import cluster_name
from rayform.infra.context import Context
from rayform.project import Project
from rayform.project.load import checked_spec
from rayform.spec import ClusterSpec, Document, Finding, SpecError
from rayform.targets import target_named

SpecSource = ClusterSpec | Mapping[str, Any] | Document | str | os.PathLike[str]


class RayCluster(pulumi.ComponentResource):
    """A running Ray cluster and all that it needs. `spec` is a path, a mapping or a ClusterSpec."""

    cluster_name: pulumi.Output[str]
    ray_cluster_yaml: pulumi.Output[str] | None
    """None on Slurm, which has the output `batch_script`."""
    head_address: pulumi.Output[str] | None
    """The head's `host:port`. None with `launch: false`."""
    auth_token: pulumi.Output[str] | None
    ssh_private_key: pulumi.Output[str] | None
    outputs: dict[str, Any]
    """All of the above and the target's ids, by their names as stack outputs."""
    spec: ClusterSpec

    def __init__(self, name: str, spec: SpecSource, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("rayform:index:RayCluster", name, None, opts)
        config = pulumi.Config("rayform")

        def check(spec: ClusterSpec) -> Iterator[Finding]:
            yield from target_named(spec.target).check_live(spec, self)
            for index, secret in enumerate(spec.software.secrets):
                if config.get_secret(secret) is None:
                    fix = f"run `pulumi config set --secret rayform:{secret}`"
                    yield Finding(("software", "secrets", index), f"the stack has no value for {secret}", fix)

        def warn(finding: Finding) -> None:
            pulumi.log.warn(str(finding), self)

        try:
            checked, contents = checked_spec(_document(name, spec), Project(Path.cwd()), check, warn)
        except SpecError as error:
            # Pulumi prints a RunError with no traceback.
            raise pulumi.RunError(str(error)) from None
        secrets = {secret: config.require_secret(secret) for secret in checked.software.secrets}
        cluster = cluster_name(checked.name, pulumi.get_stack(), pulumi.get_project(), name)
        context = Context(self, name, cluster, checked, contents, secrets)
        deployment = target_named(checked.target).deploy(context)

        self.spec = checked
        self.cluster_name = pulumi.Output.from_input(cluster)
        self.ray_cluster_yaml = deployment.ray_cluster_yaml
        self.head_address = deployment.head_address
        self.auth_token = deployment.auth_token
        self.ssh_private_key = deployment.ssh_private_key
        names = ("cluster_name", "ray_cluster_yaml", "head_address", "auth_token", "ssh_private_key")
        outputs = {name: getattr(self, name) for name in names} | dict(deployment.ids)
        self.outputs = {name: value for name, value in outputs.items() if value is not None}
        self.register_outputs(self.outputs)


def _document(name: str, spec: SpecSource) -> Document:
    if isinstance(spec, str | os.PathLike):
        return Document.read(Path(spec))
    return spec if isinstance(spec, Document) else Document(spec, f"the spec of {name}")

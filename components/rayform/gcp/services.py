"""The project's APIs."""

from collections.abc import Sequence

import pulumi
import pulumi_gcp as gcp

from rayform.infra.component import Component

_READS_PROJECTS = "cloudresourcemanager"
"""The provider calls this API to check on each of the others."""


class Services(Component):
    """Enables APIs such as "compute". They stay enabled on destroy, as others in the project may use them."""

    def __init__(
        self, name: str, project: str, apis: Sequence[str], opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("rayform:gcp:Services", name, opts)

        def enable(api: str, *after: pulumi.Resource) -> pulumi.Resource:
            return gcp.projects.Service(
                self.child_name(api),
                project=project,
                service=f"{api}.googleapis.com",
                disable_on_destroy=False,
                opts=self.child_options(pulumi.ResourceOptions(depends_on=list(after))),
            )

        first = [enable(_READS_PROJECTS)] if _READS_PROJECTS in apis else []
        for api in apis:
            if api != _READS_PROJECTS:
                enable(api, *first)
        self.publish()

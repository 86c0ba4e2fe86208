"""The project's APIs."""

from collections.abc import Sequence

import pulumi
import pulumi_gcp as gcp

from rayform.component import Component


class Services(Component):
    """Enables APIs such as "compute". They stay enabled on destroy, as others in the project may use them."""

    def __init__(
        self, name: str, project: str, apis: Sequence[str], opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("rayform:gcp:Services", name, opts)
        for api in apis:
            self.child(
                gcp.projects.Service, api, project=project, service=f"{api}.googleapis.com", disable_on_destroy=False
            )
        self.publish()

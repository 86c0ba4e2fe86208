"""The newest image of a family, looked up once and then kept."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from rayform.infra.component import Component


@dataclass(frozen=True, kw_only=True)
class ImageArgs:
    family: str
    """As projects/P/global/images/family/NAME."""
    revision: str = "1"
    """Any change to it moves to the newest image."""
    after: Sequence[pulumi.Resource] = ()
    """What the look-up waits for, such as the Compute API being enabled."""


class Image(Component):
    image: pulumi.Output[str]

    def __init__(self, name: str, args: ImageArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("rayform:gcp:Image", name, opts)
        _, project, *_, family = args.family.split("/")
        options = pulumi.InvokeOutputOptions(parent=self, depends_on=list(args.after))
        newest = gcp.compute.get_image_output(project=project, family=family, opts=options).name
        path = pulumi.Output.concat(f"projects/{project}/global/images/", newest)
        self.image = self.pin(f"{project}-{family}-{args.revision}", path)
        self.publish("image")

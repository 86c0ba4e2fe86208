"""The AMI for a kind of machine, looked up once and then kept."""

from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from rayform.infra.component import Component

_UBUNTU = "/aws/service/canonical/ubuntu/server/24.04/stable/current/{}/hvm/ebs-gp3/ami-id"
_DEEP_LEARNING = "/aws/service/deeplearning/ami/{}/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"

PARAMETERS = {
    ("x86_64", False): _UBUNTU.format("amd64"),
    ("arm64", False): _UBUNTU.format("arm64"),
    ("x86_64", True): _DEEP_LEARNING.format("x86_64"),
    ("arm64", True): _DEEP_LEARNING.format("arm64"),
}
"""The public SSM parameter with the newest image, by architecture and whether there is a GPU."""


@dataclass(frozen=True, kw_only=True)
class ImageArgs:
    region: str
    architecture: str = "x86_64"
    gpu: bool = False
    revision: str = "1"
    """Any change to it moves to the newest image."""


class Image(Component):
    ami: pulumi.Output[str]

    def __init__(self, name: str, args: ImageArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("rayform:aws:Image", name, opts)
        newest = aws.ssm.get_parameter_output(
            name=PARAMETERS[args.architecture, args.gpu], region=args.region, opts=self.lookup_options()
        ).insecure_value
        self.ami = self.pin(f"{args.region}-{args.architecture}-{'gpu' if args.gpu else 'cpu'}-{args.revision}", newest)
        self.publish("ami")

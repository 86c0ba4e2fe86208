"""The launch template for one machine type of one group."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pulumi
import pulumi_aws as aws

from rayform.aws.config import price_text
from rayform.infra.component import Component


@dataclass(frozen=True, kw_only=True)
class NodeTemplateArgs:
    cluster_name: str
    region: str
    machine: str
    ami: pulumi.Input[str]
    profile_arn: pulumi.Input[str]
    security_group_id: pulumi.Input[str]
    key_name: pulumi.Input[str]
    root_device: pulumi.Input[str] = "/dev/sda1"
    disk_gb: int = 100
    spot: bool = False
    max_price: float | None = None
    has_own_interfaces: bool = False
    """The launch then names the security group, for each interface."""
    tags: Mapping[str, str] = field(default_factory=dict)


class NodeTemplate(Component):
    """It has no user data, which Ray would encode twice, and no interface, which would fix the subnet."""

    template_id: pulumi.Output[str]
    version: pulumi.Output[int]

    def __init__(self, name: str, args: NodeTemplateArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("rayform:aws:NodeTemplate", name, opts)
        tags = {**args.tags, "ray-cluster-name": args.cluster_name}
        disk: aws.ec2.LaunchTemplateBlockDeviceMappingEbsArgsDict = {
            "volume_size": args.disk_gb,
            "volume_type": "gp3",
            "encrypted": "true",
            "delete_on_termination": "true",
        }
        spot: aws.ec2.LaunchTemplateInstanceMarketOptionsSpotOptionsArgsDict = {
            "spot_instance_type": "one-time",
            "instance_interruption_behavior": "terminate",
            "max_price": price_text(args.max_price) if args.max_price else None,
        }
        template = aws.ec2.LaunchTemplate(
            self.child_name("template"),
            region=args.region,
            instance_type=args.machine,
            image_id=args.ami,
            key_name=args.key_name,
            iam_instance_profile={"arn": args.profile_arn},
            vpc_security_group_ids=None if args.has_own_interfaces else [args.security_group_id],
            block_device_mappings=[{"device_name": args.root_device, "ebs": disk}],
            metadata_options={
                "http_endpoint": "enabled",
                "http_tokens": "required",
                "http_put_response_hop_limit": 1,
            },
            instance_market_options={"market_type": "spot", "spot_options": spot} if args.spot else None,
            instance_initiated_shutdown_behavior="terminate",
            tag_specifications=[{"resource_type": kind, "tags": tags} for kind in ("instance", "volume")],
            update_default_version=True,
            tags=tags,
            opts=self.child_options(),
        )
        self.template_id, self.version = template.id, template.latest_version
        self.publish("template_id", "version")

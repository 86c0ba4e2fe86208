"""The head's and the workers' roles and instance profiles."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pulumi
import pulumi_aws as aws

from rayform.aws import policies
from rayform.infra.component import Component, flatten, keyed, made_before_old_goes

Ids = pulumi.Input[Sequence[pulumi.Input[str]]]


@dataclass(frozen=True, kw_only=True)
class IdentityArgs:
    cluster_name: str
    """The head may act on workers whose ray-cluster-name tag is this, and use templates with that tag."""
    region: str
    subnet_ids: Ids
    security_group_ids: Ids
    key_name: pulumi.Input[str]
    own_amis: Ids = ()
    """The workers' AMIs that are not public."""
    spot: bool = False
    placement_groups: Ids = ()
    reservations: Sequence[str] = ()
    machines: Sequence[str] = ()
    """The types that the head may launch. By default, any."""
    snapshots: Sequence[str] = ()
    """The EBS snapshots that workers' disks start from."""
    require_imdsv2: bool = True
    shutdown: bool = False
    """Whether the head may terminate itself."""
    session_manager: bool = True
    """Leave it on even if you use plain SSH: an agent that was refused once waits half an hour to try again."""
    head_images: Sequence[str] = ()
    """Container images. Those in ECR get pull rights."""
    worker_images: Sequence[str] = ()
    read_buckets: Ids = ()
    write_buckets: Ids = ()
    head_policies: Sequence[pulumi.Input[str]] = ()
    worker_policies: Sequence[pulumi.Input[str]] = ()
    permissions_boundary: pulumi.Input[str] | None = None
    head_profile: pulumi.Input[str] | None = None
    """An existing instance profile's name or ARN. It is used as it is."""
    worker_profile: pulumi.Input[str] | None = None
    tags: Mapping[str, str] = field(default_factory=dict)


class Identity(Component):
    head_role_arn: pulumi.Output[str]
    head_profile_arn: pulumi.Output[str]
    worker_role_arn: pulumi.Output[str]
    worker_profile_arn: pulumi.Output[str]

    def __init__(self, name: str, args: IdentityArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("rayform:aws:Identity", name, opts)
        self._args = args
        shared = pulumi.Output.all(args.read_buckets, args.write_buckets).apply(
            lambda known: [
                *([policies.session_manager()] if args.session_manager else []),
                *policies.buckets(args.region, *map(flatten, known)),
            ]
        )
        worker = shared.apply(lambda known: [*known, *policies.image_pulls(args.worker_images)])
        self.worker_role_arn, self.worker_profile_arn = self._profile(
            "worker", args.worker_profile, args.worker_policies, worker
        )
        head = pulumi.Output.all(self._autoscaler_rights(), shared).apply(
            lambda known: [*known[0], *known[1], *policies.image_pulls(args.head_images)]
        )
        self.head_role_arn, self.head_profile_arn = self._profile("head", args.head_profile, args.head_policies, head)
        self.publish("head_role_arn", "head_profile_arn", "worker_role_arn", "worker_profile_arn")

    def _autoscaler_rights(self) -> pulumi.Output[Any]:
        args = self._args
        return pulumi.Output.all(
            account=aws.get_caller_identity_output(opts=self.lookup_options()).account_id,
            role=self.worker_role_arn,
            subnets=args.subnet_ids,
            groups=args.security_group_ids,
            key=args.key_name,
            amis=args.own_amis,
            placement_groups=args.placement_groups,
        ).apply(
            lambda known: policies.autoscaler(
                policies.Scope(args.cluster_name, args.region, known["account"]),
                worker_role_arn=known["role"],
                subnets=known["subnets"],
                security_groups=known["groups"],
                key_name=known["key"],
                own_amis=sorted(set(known["amis"])),
                spot=args.spot,
                shutdown=args.shutdown,
                placement_groups=known["placement_groups"],
                reservations=args.reservations,
                machines=args.machines,
                snapshots=args.snapshots,
                require_imdsv2=args.require_imdsv2,
            )
        )

    def _profile(
        self,
        kind: str,
        existing: pulumi.Input[str] | None,
        attached: Sequence[pulumi.Input[str]],
        statements: pulumi.Output[Any],
    ) -> tuple[pulumi.Output[str], pulumi.Output[str]]:
        """The ARNs of the role and of the profile."""
        args = self._args
        if existing is not None:
            name = pulumi.Output.from_input(existing).apply(lambda text: text.rpartition("/")[2])
            found = aws.iam.get_instance_profile_output(name=name, opts=self.lookup_options())
            return found.role_arn, found.arn

        # IAM names are global, and the same cluster name may be in two regions during a move.
        iam_name = f"{args.cluster_name}-{args.region}-{kind}"[-64:]
        options = self.child_options(made_before_old_goes())
        role = aws.iam.Role(
            self.child_name(kind),
            assume_role_policy=json.dumps(policies.ec2_trust()),
            permissions_boundary=args.permissions_boundary,
            force_detach_policies=True,
            name=iam_name,
            tags=args.tags,
            opts=options,
        )
        text = statements.apply(lambda known: json.dumps(policies.document(known or [policies.nothing()])))
        aws.iam.RolePolicy(self.child_name(kind), name="rayform", role=role.name, policy=text, opts=options)
        for key, arn in keyed(attached).items():
            aws.iam.RolePolicyAttachment(
                self.child_name(f"{kind}-{key}"),
                role=role.name,
                policy_arn=arn,
                # Two Outputs may swap their values, and the old attachment's end would then undo the new one.
                opts=self.child_options(pulumi.ResourceOptions(delete_before_replace=not isinstance(arn, str))),
            )
        return role.arn, aws.iam.InstanceProfile(
            self.child_name(kind), role=role.name, name=iam_name, tags=args.tags, opts=options
        ).arn

"""The resources of a cluster on AWS."""

from functools import partial
from typing import Any

import pulumi
import pulumi_aws as aws

from rayform.aws import config
from rayform.aws.credentials import AwsProviderSettings
from rayform.aws.identity import Identity, IdentityArgs
from rayform.aws.images import Image, ImageArgs
from rayform.aws.lookups import region_of
from rayform.aws.network import Network, NetworkArgs, Subnet
from rayform.aws.quotas import quotas_used
from rayform.aws.storage import S3Store
from rayform.aws.templates import NodeTemplate, NodeTemplateArgs
from rayform.aws.tools import tools
from rayform.core.machines import Choice, Machine, choices
from rayform.core.names import bucket_name
from rayform.core.plan import TargetConfig
from rayform.core.quotas import needs_at_least
from rayform.infra.component import flatten, made_before_old_goes
from rayform.infra.context import Context, Deployment
from rayform.infra.lifecycle import Lifecycle, provider_settings
from rayform.launch.storage import StorageRequest
from rayform.spec import HEAD


def deploy(context: Context) -> Deployment:
    return _AwsCluster(context).deployment()


class _AwsCluster:
    def __init__(self, context: Context) -> None:
        spec = context.spec
        self.spec, self.context, self.cluster, self.settings = spec, context, context.cluster, config.settings(spec)
        self.region = region_of(self.settings.region, context.parent)
        self.tags = {**self.settings.tags, "ray-cluster-name": self.cluster}
        self.choices = list(choices(spec))
        self.machines = {m.name: m for m in (self.region.machine(c.machine) for c in self.choices) if m}
        self.images: dict[str, Image] = {}

        self.account = aws.get_caller_identity_output(opts=pulumi.InvokeOptions(parent=context.parent)).account_id
        self.lifecycle = Lifecycle(
            context,
            place={"account": self.account, "region": self.region.name},
            auth=config.auth(self.settings, self.cluster),
            credentials=provider_settings(context.parent, "aws", AwsProviderSettings.model_fields),
            nodes=config.without_ids(spec, self.machines),
            quotas=needs_at_least(spec, quotas_used),
            records_url=self.account.apply(partial(config.records_url, spec, self.cluster)),
        )
        self.options = context.options(depends_on=[self.lifecycle.gate])
        # Its name is unique in the region, so a second stack with this cluster name fails here.
        self.key = aws.ec2.KeyPair(
            f"{context.name}-key",
            region=self.region.name,
            key_name=self.lifecycle.secrets.name_for_key(self.cluster),
            public_key=self.lifecycle.secrets.ssh_public_key,
            tags=self.tags,
            opts=self.options.merge(made_before_old_goes()),
        )
        self.network = self._network()
        self.placement_groups = {
            name: aws.ec2.PlacementGroup(
                f"{context.name}-placement-{name}",
                region=self.region.name,
                name=f"{self.cluster}-{name}",
                strategy="cluster",
                tags=self.tags,
                opts=self.options.merge(made_before_old_goes()),
            )
            for name, group in spec.groups.items()
            if group.placement_group
        }
        self.storage = self.lifecycle.buckets(
            S3Store, self.account.apply(self._bucket), config.has_records_bucket(spec)
        )
        self.identity = self._identity()
        self.templates: dict[str, NodeTemplate] = {}
        self.node_ids = {choice.name: self._node_type(choice) for choice in self.choices}

    def _network(self) -> Network:
        wanted = self.settings.network
        offering = {zone for machine in self.machines for zone in self.region.zones_offering(machine)}
        args = NetworkArgs(
            region=self.region.name,
            zones=list(dict.fromkeys(self.settings.zones)) or sorted(offering),
            cidr=wanted.cidr,
            private=wanted.private,
            subnet_ids=wanted.subnets,
            vpc_id=wanted.vpc,
            ssh_from=self.settings.ssh_from,
            tags=self.tags,
        )
        return Network(f"{self.context.name}-network", args, self.options)

    def _bucket(self, account: str) -> StorageRequest:
        name, place = (
            bucket_name(self.cluster, account, self.region.name),
            {"account": account, "region": self.region.name},
        )
        return StorageRequest(place=place, name=name, tags=self.tags)

    def _identity(self) -> Identity:
        own = [
            self.account.apply(partial(url, self.spec, self.cluster))
            for url in (config.storage_url, config.records_url)
        ]
        writable = pulumi.Output.all(self.spec.buckets.write, *own)
        wanted, workers = self.settings.identity, self.spec.workers.values()
        extra_groups = [each for group in workers for each in group.node_config.get("SecurityGroupIds", [])]
        disks = [each.get("Ebs", {}) for group in workers for each in group.node_config.get("BlockDeviceMappings", [])]
        tokens = {group.node_config.get("MetadataOptions", {}).get("HttpTokens", "required") for group in workers}
        args = IdentityArgs(
            cluster_name=self.cluster,
            region=self.region.name,
            subnet_ids=self.network.subnet_ids,
            security_group_ids=[self.network.security_group_id, *sorted(set(extra_groups))],
            key_name=self.key.key_name,
            own_amis=[group.ami for group in workers if group.ami is not None],
            spot=any(group.spot for group in workers),
            placement_groups=[each.name for each in self.placement_groups.values()],
            reservations=[group.capacity_reservation for group in workers if group.capacity_reservation],
            machines=sorted({machine for group in workers or [self.spec.head] for machine in group.machine}),
            snapshots=sorted({disk["SnapshotId"] for disk in disks if "SnapshotId" in disk}),
            require_imdsv2=tokens <= {"required"},
            head_images=self.spec.images([HEAD]),
            worker_images=self.spec.images(self.spec.workers),
            shutdown=self.spec.ends_itself,
            read_buckets=self.spec.buckets.read,
            write_buckets=writable.apply(lambda known: flatten(filter(None, known))),
            head_policies=wanted.policies + wanted.head_policies,
            worker_policies=wanted.policies + wanted.worker_policies,
            permissions_boundary=wanted.permissions_boundary,
            head_profile=wanted.head_profile,
            worker_profile=wanted.worker_profile,
            tags=self.tags,
        )
        return Identity(f"{self.context.name}-identity", args, self.options)

    def _default_image(self, machine: Machine) -> Image:
        kind = f"{machine.architecture}-{'gpu' if machine.gpus else 'cpu'}"
        if kind not in self.images:
            args = ImageArgs(
                region=self.region.name,
                architecture=machine.architecture,
                gpu=machine.gpus > 0,
                revision=self.settings.image_revision,
            )
            self.images[kind] = Image(f"{self.context.name}-image-{kind}", args, self.options)
        return self.images[kind]

    def _node_type(self, choice: Choice) -> pulumi.Output[config.NodeIds]:
        group = self.spec.groups[choice.group]
        root_device: pulumi.Input[str] = "/dev/sda1"
        if group.ami is None:
            ami = self._default_image(self.machines[choice.machine]).ami
        else:
            ami = pulumi.Output.from_input(group.ami)
            root_device = ami.apply(lambda known: self.region.image(known).root_device_name)
        profile_arn = self.identity.head_profile_arn if choice.group == HEAD else self.identity.worker_profile_arn
        args = NodeTemplateArgs(
            cluster_name=self.cluster,
            region=self.region.name,
            machine=choice.machine,
            disk_gb=group.disk_gb,
            spot=choice.spot is not None,
            max_price=choice.spot.max_price if choice.spot else None,
            tags=self.settings.tags | group.tags,
            ami=ami,
            root_device=root_device,
            key_name=self.key.key_name,
            profile_arn=profile_arn,
            security_group_id=self.network.security_group_id,
        )
        template = NodeTemplate(f"{self.context.name}-nodes-{choice.name}", args, self.options)
        self.templates[choice.name] = template
        placement = self.placement_groups.get(choice.group)
        # A cluster placement group lives in one zone, which must suit all of the group's machines.
        machines = group.machine if placement else (choice.machine,)
        offering = sorted(set.intersection(*(set(self.region.zones_offering(each)) for each in machines)))
        count = 1 if placement else None
        return pulumi.Output.all(
            template_id=template.template_id,
            template_version=template.version.apply(int),
            subnets=self.network.subnets.apply(lambda subnets: _subnets_for(choice, offering, subnets)[:count]),
            placement_group=placement.name if placement else None,
            ami=ami,
            root_device=root_device,
            key_name=args.key_name,
            profile_arn=profile_arn,
            security_group_id=args.security_group_id,
        ).apply(lambda known: config.NodeIds(**known))

    def deployment(self) -> Deployment:
        def target(known: list[Any]) -> TargetConfig:
            public = all(subnet.public for subnet in known[1])
            return config.target_config(self.spec, self.cluster, known[2], self.machines, known[0], public)

        return self.lifecycle.deploy(
            target=pulumi.Output.all(self.node_ids, self.network.subnets, self.account).apply(target),
            network=self.network.security_group_id,
            needs=[self.key, self.network, self.identity, *self.storage, *self.templates.values()],
            tools=tools(through_ssm=not self.settings.ssh_from),
            ids={
                "vpc_id": self.network.vpc_id,
                "subnet_ids": self.network.subnet_ids,
                "security_group_id": self.network.security_group_id,
                "key_name": self.key.key_name,
                "head_role_arn": self.identity.head_role_arn,
                "head_instance_profile_arn": self.identity.head_profile_arn,
                "worker_role_arn": self.identity.worker_role_arn,
                "worker_instance_profile_arn": self.identity.worker_profile_arn,
                "launch_template_ids": {name: each.template_id for name, each in self.templates.items()},
            },
        )


def _subnets_for(choice: Choice, offering: list[str], subnets: list[Subnet]) -> list[str]:
    usable = [subnet.id for subnet in subnets if subnet.zone in offering]
    if not usable:
        raise pulumi.RunError(
            f"{choice.group}: {choice.machine} is offered only in {', '.join(offering)}; add a subnet there"
        )
    return usable

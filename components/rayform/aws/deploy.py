"""The resources of a cluster on AWS."""

from functools import partial
from typing import Any

import pulumi
import pulumi_aws as aws

from rayform.aws import config
from rayform.aws.checks import no_public_address
from rayform.aws.credentials import AwsProviderSettings
from rayform.aws.file_systems import FileSystemRequest
from rayform.aws.identity import Identity, IdentityArgs
from rayform.aws.images import Image, ImageArgs
from rayform.aws.lookups import region_of
from rayform.aws.mounts import Attachment
from rayform.aws.network import Network, NetworkArgs, Subnet
from rayform.aws.quotas import quotas_used
from rayform.aws.storage import S3Store
from rayform.aws.templates import NodeTemplate, NodeTemplateArgs
from rayform.aws.tools import tools
from rayform.core.machines import Choice, Machine, choices
from rayform.core.names import bucket_name, digest
from rayform.core.plan import TargetConfig
from rayform.core.quotas import needs_at_least
from rayform.core.reservations import Reservation
from rayform.infra.component import flatten, made_before_old_goes
from rayform.infra.context import Context, Deployment
from rayform.infra.lifecycle import Lifecycle, provider_settings
from rayform.launch.storage import StorageRequest
from rayform.spec import HEAD, Group
from rayform.spec.mounts import NEW, Mount, mounted_buckets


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
        self.offering = {machine: set(self.region.zones_offering(machine)) for machine in self.machines}
        self.images: dict[str, Image] = {}
        self._attached: dict[str, Attachment] = {}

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
            if group.is_placed
        }
        self.storage = self.lifecycle.buckets(
            S3Store, self.account.apply(self._bucket), config.has_records_bucket(spec)
        )
        self.attachments = {
            path: self._attach(path, each) for path, each in spec.mounts.items() if each.efs or each.fsx
        }
        self.identity = self._identity()
        self.templates: dict[str, NodeTemplate] = {}
        self.node_ids = {choice.name: self._node_type(choice) for choice in self.choices}

    def _network(self) -> Network:
        wanted = self.settings.network
        args = NetworkArgs(
            region=self.region.name,
            zones=list(dict.fromkeys(self.settings.zones)) or sorted(set().union(*self.offering.values())),
            cidr=wanted.cidr,
            private=wanted.private,
            subnet_ids=wanted.subnets,
            vpc_id=wanted.vpc,
            ssh_from=self.settings.ssh_from,
            efa=any(group.fast_network for group in self.spec.groups.values()),
            tags=self.tags,
        )
        return Network(f"{self.context.name}-network", args, self.options)

    def _bucket(self, account: str) -> StorageRequest:
        name, place = (
            bucket_name(self.cluster, account, self.region.name),
            {"account": account, "region": self.region.name},
        )
        return StorageRequest(place=place, name=name, tags=self.tags)

    def _attach(self, path: str, mount: Mount) -> Attachment:
        def request(known: list[Any]) -> FileSystemRequest:
            account, subnets, group = known
            return FileSystemRequest(
                place={"account": account, "region": self.region.name},
                kind=mount.kind,
                name=f"{self.cluster}-{digest(path, 8)}" if mount.efs == NEW else mount.source,
                is_new=mount.efs == NEW,
                vpc=subnets[0].vpc_id,
                security_group=group,
                subnets={subnet.zone: subnet.id for subnet in reversed(subnets)},
                tags=self.tags,
            )

        given = pulumi.Output.all(self.account, self.network.subnets, self.network.security_group_id).apply(request)
        # By the file system, so that one which moves to another path stays open.
        name = f"{self.context.name}-mount-{digest(path, 8) if mount.efs == NEW else mount.source}"
        if name not in self._attached:
            self._attached[name] = Attachment(name, given, self.lifecycle.credentials, self.options)
        return self._attached[name]

    def _identity(self) -> Identity:
        own = [
            self.account.apply(partial(url, self.spec, self.cluster))
            for url in (config.storage_url, config.records_url)
        ]
        writable = pulumi.Output.all(self.spec.buckets.write, mounted_buckets(self.spec.mounts, writable=True), *own)
        readable = pulumi.Output.all(self.spec.buckets.read, mounted_buckets(self.spec.mounts, writable=False))
        placements = pulumi.Output.all(
            [each.name for each in self.placement_groups.values()], self.lifecycle.reservations
        )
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
            placement_groups=placements.apply(
                lambda known: known[0] + [each.placement_group for each in known[1].values() if each.placement_group]
            ),
            reservations=[group.capacity_reservation for group in workers if group.capacity_reservation],
            machines=sorted({machine for group in workers or [self.spec.head] for machine in group.machine}),
            snapshots=sorted({disk["SnapshotId"] for disk in disks if "SnapshotId" in disk}),
            require_imdsv2=tokens <= {"required"},
            head_images=self.spec.images([HEAD]),
            worker_images=self.spec.images(self.spec.workers),
            shutdown=self.spec.ends_itself,
            read_buckets=readable.apply(flatten),
            write_buckets=writable.apply(lambda known: flatten(filter(None, known))),
            head_policies=wanted.policies + wanted.head_policies,
            worker_policies=wanted.policies + wanted.worker_policies,
            permissions_boundary=wanted.permissions_boundary,
            head_profile=wanted.head_profile,
            worker_profile=wanted.worker_profile,
            tags=self.tags,
        )
        return Identity(f"{self.context.name}-identity", args, self.options)

    def _default_image(self, machine: Machine, group: Group) -> Image:
        gpu = machine.gpus > 0 or group.fast_network  # That image also has EFA's driver and libraries.
        kind = f"{machine.architecture}-{'gpu' if gpu else 'cpu'}"
        if kind not in self.images:
            args = ImageArgs(
                region=self.region.name,
                architecture=machine.architecture,
                gpu=gpu,
                revision=self.settings.image_revision,
            )
            self.images[kind] = Image(f"{self.context.name}-image-{kind}", args, self.options)
        return self.images[kind]

    def _node_type(self, choice: Choice) -> pulumi.Output[config.NodeIds]:
        group = self.spec.groups[choice.group]
        root_device: pulumi.Input[str] = "/dev/sda1"
        if group.ami is None:
            ami = self._default_image(self.machines[choice.machine], group).ami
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
            has_own_interfaces=group.fast_network,
        )
        template = NodeTemplate(f"{self.context.name}-nodes-{choice.name}", args, self.options)
        self.templates[choice.name] = template
        placement = self.placement_groups.get(choice.group)
        reserved = self.lifecycle.reservations.apply(lambda known: known.get(choice.group) or Reservation(id=""))
        zones = reserved.apply(partial(self._zones_for, choice))
        in_reservation = reserved.apply(lambda known: known if choice.reservation else Reservation(id=""))
        return pulumi.Output.all(
            template_id=template.template_id,
            template_version=template.version.apply(int),
            subnets=pulumi.Output.all(zones, self.network.subnets).apply(
                lambda known: self._subnets_for(choice, *known)
            ),
            placement_group=placement.name if placement else in_reservation.placement_group,
            is_capacity_block=in_reservation.is_prepaid,
            ami=ami,
            root_device=root_device,
            key_name=args.key_name,
            profile_arn=profile_arn,
            security_group_id=args.security_group_id,
        ).apply(lambda known: config.NodeIds(**known))

    def _zones_for(self, choice: Choice, reserved: Reservation) -> list[str]:
        group = self.spec.groups[choice.group]
        stays_together = group.is_placed or group.fast_network
        if reserved.zone and (choice.reservation or stays_together):
            if reserved.zone not in (self.settings.zones or [reserved.zone]):
                raise pulumi.RunError(f"{choice.group}: {reserved.id} is in {reserved.zone}; add that to aws.zones")
            if reserved.is_prepaid and group.placement_group:
                raise pulumi.RunError(f"{choice.group}: a Capacity Block takes no placement_group; remove that")
            return [reserved.zone]
        # The one zone of such a group must suit all of its machines.
        machines = group.machine if stays_together else (choice.machine,)
        return sorted(set.intersection(*(self.offering[each] for each in machines)))

    def _subnets_for(self, choice: Choice, zones: list[str], subnets: list[Subnet]) -> list[str]:
        group, usable = self.spec.groups[choice.group], [subnet for subnet in subnets if subnet.zone in zones]
        if not usable:
            cause = f"{choice.machine} is {'reserved' if choice.reservation else 'offered'} only in {', '.join(zones)}"
            raise pulumi.RunError(f"{choice.group}: {cause}; add a subnet there")
        if group.fast_network and self.machines[choice.machine].efa_interfaces > 1:
            usable = [subnet for subnet in usable if not subnet.public]
            if not usable:
                fix = "list a private subnet with a NAT gateway in aws.network.subnets"
                raise pulumi.RunError(f"{choice.group}: {no_public_address(choice.machine)}; {fix}")
        return [subnet.id for subnet in usable][: 1 if group.is_placed or group.fast_network else None]

    def deployment(self) -> Deployment:
        def target(known: list[Any]) -> TargetConfig:
            public = all(subnet.public for subnet in known[1])
            return config.target_config(self.spec, self.cluster, known[2], self.machines, known[0], public, known[3])

        addresses = {path: each.address for path, each in self.attachments.items()}
        return self.lifecycle.deploy(
            target=pulumi.Output.all(self.node_ids, self.network.subnets, self.account, addresses).apply(target),
            network=self.network.security_group_id,
            needs=[
                self.key,
                self.network,
                self.identity,
                *self.storage,
                *self.templates.values(),
                *self._attached.values(),
            ],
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

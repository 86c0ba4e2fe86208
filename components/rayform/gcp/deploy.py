"""The resources of a cluster on GCP."""

from typing import Any, cast

import pulumi
import pulumi_gcp as gcp

from rayform.core.machines import Choice, choices
from rayform.core.names import digest
from rayform.core.quotas import needs_at_least
from rayform.gcp import config, names
from rayform.gcp.catalog import equipped, is_placed
from rayform.gcp.credentials import GcpProviderSettings
from rayform.gcp.identity import Accounts, AccountsArgs, Grants, GrantsArgs
from rayform.gcp.images import Image, ImageArgs
from rayform.gcp.lookups import find_machine
from rayform.gcp.network import Network, NetworkArgs
from rayform.gcp.quotas import surely_used
from rayform.gcp.services import Services
from rayform.gcp.storage import GcsStore
from rayform.gcp.tools import tools
from rayform.infra.component import made_before_old_goes
from rayform.infra.context import Context, Deployment
from rayform.infra.lifecycle import Lifecycle, provider_settings
from rayform.launch.storage import StorageRequest
from rayform.spec import HEAD
from rayform.spec.mounts import mounted_buckets
from rayform.spec.storage import normal_bucket_path


def deploy(context: Context) -> Deployment:
    return _GcpCluster(context).deployment()


class _GcpCluster:
    def __init__(self, context: Context) -> None:
        spec = context.spec
        self.spec, self.context, self.cluster, self.settings = spec, context, context.cluster, config.settings(spec)
        found = (find_machine(spec, context.parent, choice.machine) for choice in choices(spec))
        self.machines = {machine.name: machine for machine in found if machine}
        self.images: dict[str, Image] = {}

        apis = ["cloudresourcemanager", "compute", "iam", *([] if self.settings.ssh_from else ["iap"])]
        apis += ["artifactregistry"] if any(map(names.repository, spec.images(spec.groups))) else []
        apis += ["storage"] if spec.storage is True or spec.keeps_records else []
        self.services = Services(f"{context.name}-services", self.settings.project, apis, context.options())
        self.lifecycle = Lifecycle(
            context,
            place={"project": self.settings.project, "zone": self.settings.zone},
            auth=config.auth(self.settings, self.cluster),
            credentials=provider_settings(context.parent, "gcp", GcpProviderSettings.model_fields),
            nodes=config.without_ids(spec, self.machines),
            quotas=needs_at_least(spec, lambda choice: surely_used(spec, choice)),
            records_url=config.records_url(spec, self.cluster),
        )
        self.options = context.options(depends_on=[self.services, self.lifecycle.gate])
        identity = self.settings.identity
        # Their names are unique in the project, so a second stack with this cluster name fails here.
        self.accounts = Accounts(
            f"{context.name}-accounts",
            AccountsArgs(
                cluster_name=self.cluster,
                project=self.settings.project,
                head_account=identity.head_account,
                worker_account=identity.worker_account,
            ),
            self.options,
        )
        self.filestores = {
            path: self._filestore(each.filestore) for path, each in spec.mounts.items() if each.filestore
        }
        self.network = self._network()
        self.storage = self.lifecycle.buckets(GcsStore, self._bucket(), spec.keeps_records, after=[self.services])
        self.grants = self._grants()
        self.placements = [
            gcp.compute.ResourcePolicy(
                f"{context.name}-placement-{name}",
                name=names.resource_name(self.cluster, name),
                project=self.settings.project,
                region=self.settings.region,
                group_placement_policy={"collocation": "COLLOCATED"},
                opts=self.options.merge(made_before_old_goes()),
            )
            for name, group in spec.groups.items()
            if is_placed(group)
        ]

    def _filestore(self, given: str) -> pulumi.Output[gcp.filestore.GetInstanceResult]:
        project, location, name = given.split("/")[1::2] or (self.settings.project, self.settings.zone, given)
        options = pulumi.InvokeOptions(parent=self.context.parent)
        return gcp.filestore.get_instance_output(project=project, location=location, name=name, opts=options)

    def _network(self) -> Network:
        wanted = self.settings.network
        ranges = [each.apply(_addresses_of) for each in self.filestores.values()]
        args = NetworkArgs(
            cluster_name=self.cluster,
            project=self.settings.project,
            region=self.settings.region,
            accounts=[self.accounts.head_email, self.accounts.worker_email],
            cidr=wanted.cidr,
            private=wanted.private,
            subnet=wanted.subnet,
            firewall=wanted.firewall,
            ssh_from=self.settings.ssh_from,
            filestore_ranges=ranges or None,
        )
        return Network(f"{self.context.name}-network", args, self.options)

    def _bucket(self) -> StorageRequest:
        place = {"project": self.settings.project, "region": self.settings.region}
        name = names.bucket(self.cluster, **place)
        return StorageRequest(place=place, name=name, tags=self.settings.labels)

    def _shared_images(self) -> dict[str, pulumi.Input[str]]:
        found = {}
        for choice in choices(self.spec):
            image = self.spec.groups[choice.group].vm_image
            if choice.group != HEAD and isinstance(image, str) and names.is_shared_image(image, self.settings.project):
                found[digest(image, 8)] = self._image(choice)
        return found

    def _grants(self) -> Grants:
        spec, wanted = self.spec, self.settings.identity
        own = [config.storage_url(spec, self.cluster), config.records_url(spec, self.cluster)]
        storage = [normal_bucket_path(url) for url in own if url]
        args = GrantsArgs(
            cluster_name=self.cluster,
            project=self.settings.project,
            zone=self.settings.zone,
            head_email=self.accounts.head_email,
            worker_email=self.accounts.worker_email,
            subnet=self.network.subnet,
            own_images=any(group.vm_image is not None for group in spec.workers.values()),
            shared_images=self._shared_images() if wanted.grant_images else {},
            # Also for a head whose set-up failed, and for a worker that has lost its head.
            shutdown=True,
            placement=any(map(is_placed, spec.workers.values())),
            read_buckets=[*cast(Any, spec.buckets.read), *mounted_buckets(spec.mounts, writable=False)],
            write_buckets=[*cast(Any, spec.buckets.write), *storage, *mounted_buckets(spec.mounts, writable=True)],
            head_images=spec.images([HEAD]) if wanted.grant_images else (),
            worker_images=spec.images(spec.workers) if wanted.grant_images else (),
            head_roles=wanted.roles + wanted.head_roles,
            worker_roles=wanted.roles + wanted.worker_roles,
        )
        options = self.options.merge(pulumi.ResourceOptions(depends_on=self.storage))
        return Grants(f"{self.context.name}-grants", args, options)

    def _image(self, choice: Choice) -> pulumi.Input[str]:
        group = self.spec.groups[choice.group]
        image = group.vm_image
        if image is None:
            image = config.default_image(equipped(self.machines[choice.machine], group))
        if not isinstance(image, str) or "/family/" not in image:
            return image
        if image not in self.images:
            args = ImageArgs(family=image, revision=self.settings.image_revision, after=[self.services])
            self.images[image] = Image(f"{self.context.name}-image-{digest(image, 6)}", args, self.context.options())
        return self.images[image].image

    def deployment(self) -> Deployment:
        ids = pulumi.Output.all(
            subnet=self.network.subnet,
            head_account=self.accounts.head_email,
            worker_account=self.accounts.worker_email,
            public_key=self.lifecycle.secrets.ssh_public_key,
            reservations=self.lifecycle.reservations,
            addresses={
                path: each.apply(lambda found: f"{found.networks[0].ip_addresses[0]}:/{found.file_shares[0].name}")
                for path, each in self.filestores.items()
            },
            images={choice.name: self._image(choice) for choice in choices(self.spec)},
        ).apply(lambda known: config.ClusterIds(**known))
        return self.lifecycle.deploy(
            target=ids.apply(lambda known: config.target_config(self.spec, self.cluster, self.machines, known)),
            network=self.network.subnet,
            needs=[self.services, self.accounts, self.network, self.grants, *self.storage, *self.placements],
            tools=tools(through_iap=not self.settings.ssh_from),
            ids={
                "network": self.network.network,
                "subnet": self.network.subnet,
                "head_service_account": self.accounts.head_email,
                "worker_service_account": self.accounts.worker_email,
            },
        )


def _addresses_of(filestore: gcp.filestore.GetInstanceResult) -> str:
    """With private services access, its range has a name and no addresses."""
    network = filestore.networks[0]
    return network.reserved_ip_range if "/" in network.reserved_ip_range else f"{network.ip_addresses[0]}/32"

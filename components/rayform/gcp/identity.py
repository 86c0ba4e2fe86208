"""The head's and the workers' service accounts, and what they may do. Every grant is an additive member."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pulumi
import pulumi_gcp as gcp
import pulumi_random

from rayform.gcp import names, policies
from rayform.infra.component import Component, keyed, made_before_old_goes

Inputs = Sequence[pulumi.Input[str]]


@dataclass(frozen=True, kw_only=True)
class AccountsArgs:
    cluster_name: str
    project: str
    head_account: pulumi.Input[str] | None = None
    """An existing account's email address. It gets the same grants as a new one."""
    worker_account: pulumi.Input[str] | None = None


class Accounts(Component):
    head_email: pulumi.Output[str]
    worker_email: pulumi.Output[str]

    def __init__(self, name: str, args: AccountsArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("rayform:gcp:Accounts", name, opts)

        def email(kind: str, existing: pulumi.Input[str] | None) -> pulumi.Output[str]:
            if existing is not None:
                return pulumi.Output.from_input(existing)
            account = gcp.serviceaccount.Account(
                self.child_name(kind),
                project=args.project,
                account_id=names.account_id(args.cluster_name, kind),
                display_name=f"Ray {kind} of {args.cluster_name}",
                opts=self.child_options(made_before_old_goes()),
            )
            return account.email

        self.head_email, self.worker_email = email("head", args.head_account), email("worker", args.worker_account)
        self.publish("head_email", "worker_email")


@dataclass(frozen=True, kw_only=True)
class GrantsArgs:
    cluster_name: str
    project: str
    zone: str
    head_email: pulumi.Input[str]
    worker_email: pulumi.Input[str]
    subnet: pulumi.Input[str]
    """As projects/P/regions/R/subnetworks/NAME."""
    own_images: bool = False
    shared_images: Mapping[str, pulumi.Input[str]] = field(default_factory=dict)
    """Workers' machine images in other projects, as projects/P/global/images/NAME, under keys that do not change."""
    placement: bool = False
    shutdown: bool = False
    """Whether nodes may delete themselves. IAM cannot say "itself", so a worker may then delete any worker."""
    read_buckets: Inputs = ()
    write_buckets: Inputs = ()
    head_images: Sequence[str] = ()
    """Container images. Those in Artifact Registry get read rights."""
    worker_images: Sequence[str] = ()
    head_roles: Inputs = ()
    worker_roles: Inputs = ()


class Grants(Component):
    def __init__(self, name: str, args: GrantsArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("rayform:gcp:Grants", name, opts)
        self._args = args
        self._members = {
            "head": pulumi.Output.concat("serviceAccount:", args.head_email),
            "worker": pulumi.Output.concat("serviceAccount:", args.worker_email),
        }
        self._let_the_head_scale()
        for who in self._members:
            self._grant_buckets(who)
        self._grant_data("head", args.head_images, args.head_roles)
        self._grant_data("worker", args.worker_images, args.worker_roles)
        self.publish()

    def _grant_options(self, without_gap: bool = False) -> pulumi.ResourceOptions:
        """Says how a grant is replaced.

        `without_gap` makes the new grant before it deletes the old one, which would revoke both if equal.
        """
        return self.child_options(pulumi.ResourceOptions(delete_before_replace=not without_gap))

    def _let_the_head_scale(self) -> None:
        args = self._args

        # GCP reserves a deleted role's id for weeks, so each life of a role gets an id of its own.
        def role(what: str, permissions: Sequence[str]) -> pulumi.Output[str]:
            home = {"project": args.project, "cluster": args.cluster_name}
            suffix = pulumi_random.RandomId(
                self.child_name(f"{what}-id"), byte_length=3, keepers=home, opts=self.child_options()
            ).hex
            return gcp.projects.IAMCustomRole(
                self.child_name(what),
                project=args.project,
                role_id=pulumi.Output.concat(f"{args.cluster_name}_{what}_".replace("-", "_"), suffix),
                title=f"Ray {what} of {args.cluster_name}",
                permissions=list(permissions),
                opts=self.child_options(),
            ).name

        condition: gcp.projects.IAMMemberConditionArgsDict = {
            "title": "own workers",
            "expression": policies.named(args.project, args.zone, f"{args.cluster_name}-worker"),
        }
        gcp.projects.IAMMember(
            self.child_name("head-workers"),
            member=self._members["head"],
            project=args.project,
            role=role("workers", policies.ON_WORKERS),
            condition=condition,
            opts=self._grant_options(),
        )
        if args.shutdown:
            delete = role("shutdown", ["compute.instances.delete"])
            for who, member in self._members.items():
                itself: gcp.projects.IAMMemberConditionArgsDict = {
                    "title": "itself",
                    "expression": policies.named(args.project, args.zone, f"{args.cluster_name}-{who}"),
                }
                gcp.projects.IAMMember(
                    self.child_name(f"{who}-shutdown"),
                    member=member,
                    project=args.project,
                    role=delete,
                    condition=itself,
                    opts=self._grant_options(),
                )
        listing = role("listing", policies.on_project(args.own_images, args.placement))
        gcp.projects.IAMMember(
            self.child_name("head-listing"),
            member=self._members["head"],
            project=args.project,
            role=listing,
            opts=self._grant_options(),
        )
        gcp.serviceaccount.IAMMember(
            self.child_name("head-acts-as-worker"),
            member=self._members["head"],
            service_account_id=pulumi.Output.concat("projects/-/serviceAccounts/", args.worker_email),
            role="roles/iam.serviceAccountUser",
            opts=self._grant_options(),
        )
        subnet = pulumi.Output.from_input(args.subnet).apply(lambda path: path.split("/"))
        gcp.compute.SubnetworkIAMMember(
            self.child_name("head-subnet"),
            member=self._members["head"],
            project=subnet[1],
            region=subnet[3],
            subnetwork=subnet[5],
            role="roles/compute.networkUser",
            opts=self._grant_options(),
        )
        for key, image in args.shared_images.items():
            parts = pulumi.Output.from_input(image).apply(lambda path: path.split("/"))
            gcp.compute.ImageIamMember(
                self.child_name(f"head-image-{key}"),
                member=self._members["head"],
                project=parts[1],
                image=parts[4],
                role="roles/compute.imageUser",
                opts=self._grant_options(),
            )

    def _grant_buckets(self, who: str) -> None:
        args = self._args
        for access, role, paths in [
            ("read", "objectViewer", args.read_buckets),
            ("write", "objectUser", args.write_buckets),
        ]:
            for key, path in keyed(paths).items():
                known = pulumi.Output.from_input(path)
                # Running jobs keep their data when a release changes the condition's wording.
                gcp.storage.BucketIAMMember(
                    self.child_name(f"{who}-{access}-{key}"),
                    member=self._members[who],
                    bucket=known.apply(policies.bucket_name),
                    role=f"roles/storage.{role}",
                    condition=known.apply(policies.prefix_condition),
                    opts=self._grant_options(
                        without_gap=not isinstance(path, str) or bool(policies.prefix_condition(path))
                    ),
                )
        # Cloud Storage judges a listing on the bucket, not on a prefix. pyarrow also reads the bucket's own metadata.
        for key, bucket in keyed(map(_bucket_of, (*args.read_buckets, *args.write_buckets))).items():
            role = "roles/storage.legacyBucketReader"
            gcp.storage.BucketIAMMember(
                self.child_name(f"{who}-list-{key}"),
                member=self._members[who],
                bucket=bucket,
                role=role,
                opts=self._grant_options(),
            )

    def _grant_data(self, who: str, images: Sequence[str], roles: Inputs) -> None:
        for project, location, repository in sorted(set(filter(None, map(names.repository, images)))):
            gcp.artifactregistry.RepositoryIamMember(
                self.child_name(f"{who}-pull-{project}-{location}-{repository}"),
                member=self._members[who],
                project=project,
                location=location,
                repository=repository,
                role="roles/artifactregistry.reader",
                opts=self._grant_options(),
            )
        for key, extra in keyed(roles).items():
            gcp.projects.IAMMember(
                self.child_name(f"{who}-role-{key}"),
                member=self._members[who],
                project=self._args.project,
                role=extra,
                opts=self._grant_options(),
            )


def _bucket_of(path: pulumi.Input[str]) -> pulumi.Input[str]:
    """The path's bucket. Plain text stays plain, so that two prefixes of one bucket share a grant."""
    return (
        policies.bucket_name(path) if isinstance(path, str) else pulumi.Output.concat(path).apply(policies.bucket_name)
    )

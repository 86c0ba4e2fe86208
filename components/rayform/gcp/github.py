"""A service account that one environment of one GitHub repository may act as."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp
import pulumi_random

from rayform.gcp.services import Services
from rayform.infra.component import Component, keyed
from rayform.infra.github import ISSUER, subject

_MAX_SUBJECT_BYTES = 127
# The last two exchange GitHub's token for the service account's.
_APIS = ("cloudresourcemanager", "iam", "iamcredentials", "sts")


@dataclass(frozen=True, kw_only=True)
class GithubIdentityArgs:
    project: str
    repository: str
    """As the repository's tokens name it: `OWNER@ID/NAME@ID`, or `OWNER/NAME` for one from before July 2026."""
    environment: str
    roles: Sequence[pulumi.Input[str]]
    """Granted on the project."""


class GithubIdentity(Component):
    provider_name: pulumi.Output[str]
    service_account: pulumi.Output[str]

    def __init__(self, name: str, args: GithubIdentityArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        who = subject(args.repository, args.environment)
        if len(who) > _MAX_SUBJECT_BYTES:
            raise ValueError(
                f"the subject {who!r} has {len(who)} bytes, and GCP refuses a sign-in with over {_MAX_SUBJECT_BYTES};"
                " shorten the environment's name or the repository's"
            )
        super().__init__("rayform:gcp:GithubIdentity", name, opts)
        enabled = pulumi.ResourceOptions(
            depends_on=[Services(f"{name}-services", args.project, _APIS, self.child_options())]
        )
        # A deleted pool keeps its id for 30 days.
        own_id = pulumi_random.RandomId(
            self.child_name("id"), prefix="github-", byte_length=4, opts=self.child_options()
        ).hex
        pool = gcp.iam.WorkloadIdentityPool(
            self.child_name("pool"),
            project=args.project,
            workload_identity_pool_id=own_id,
            opts=self.child_options(enabled),
        )
        provider = gcp.iam.WorkloadIdentityPoolProvider(
            self.child_name("provider"),
            project=args.project,
            workload_identity_pool_id=pool.workload_identity_pool_id,
            workload_identity_pool_provider_id="github",
            attribute_mapping={"google.subject": "assertion.sub"},
            attribute_condition=f"assertion.sub == '{who}'",
            oidc={"issuer_uri": f"https://{ISSUER}"},
            opts=self.child_options(),
        )
        account = gcp.serviceaccount.Account(
            self.child_name("account"),
            project=args.project,
            account_id=own_id,
            description=who,
            opts=self.child_options(enabled),
        )
        gcp.serviceaccount.IAMMember(
            self.child_name("user"),
            service_account_id=account.name,
            role="roles/iam.workloadIdentityUser",
            member=pulumi.Output.format("principal://iam.googleapis.com/{0}/subject/{1}", pool.name, who),
            opts=self.child_options(),
        )
        member = pulumi.Output.format("serviceAccount:{0}", account.email)
        for key, role in keyed(args.roles).items():
            gcp.projects.IAMMember(
                self.child_name(f"role-{key}"),
                project=args.project,
                role=role,
                member=member,
                opts=self.child_options(),
            )
        self.provider_name, self.service_account = provider.name, account.email
        self.publish("provider_name", "service_account")

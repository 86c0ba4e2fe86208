"""A service account that one environment of one GitHub repository may act as."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp
import pulumi_random

from rayform.component import Component, keyed
from rayform.github import ISSUER, subject


@dataclass(frozen=True, kw_only=True)
class GithubIdentityArgs:
    project: str
    repository: str
    environment: str
    roles: Sequence[pulumi.Input[str]]
    """Granted on the project."""


class GithubIdentity(Component):
    provider_name: pulumi.Output[str]
    service_account: pulumi.Output[str]

    def __init__(self, name: str, args: GithubIdentityArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        who = subject(args.repository, args.environment)
        super().__init__("rayform:gcp:GithubIdentity", name, opts)
        # A deleted pool keeps its id for 30 days.
        own_id = self.child(pulumi_random.RandomId, "id", prefix="github-", byte_length=4).hex
        pool = self.child(gcp.iam.WorkloadIdentityPool, "pool", project=args.project, workload_identity_pool_id=own_id)
        provider = self.child(
            gcp.iam.WorkloadIdentityPoolProvider,
            "provider",
            project=args.project,
            workload_identity_pool_id=pool.workload_identity_pool_id,
            workload_identity_pool_provider_id="github",
            attribute_mapping={"google.subject": "assertion.sub"},
            attribute_condition=f"assertion.sub == '{who}'",
            oidc={"issuer_uri": f"https://{ISSUER}"},
        )
        account = self.child(
            gcp.serviceaccount.Account, "account", project=args.project, account_id=own_id, description=who
        )
        self.child(
            gcp.serviceaccount.IAMMember,
            "user",
            service_account_id=account.name,
            role="roles/iam.workloadIdentityUser",
            member=pulumi.Output.format("principal://iam.googleapis.com/{0}/subject/{1}", pool.name, who),
        )
        member = pulumi.Output.format("serviceAccount:{0}", account.email)
        for key, role in keyed(args.roles).items():
            self.child(gcp.projects.IAMMember, f"role-{key}", project=args.project, role=role, member=member)
        self.provider_name, self.service_account = provider.name, account.email
        self.publish("provider_name", "service_account")

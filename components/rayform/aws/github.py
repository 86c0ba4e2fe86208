"""A role that one environment of one GitHub repository may assume."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from rayform.infra.component import Component, keyed
from rayform.infra.github import ISSUER, subject

_AUDIENCE = "sts.amazonaws.com"


@dataclass(frozen=True, kw_only=True)
class GithubRoleArgs:
    repository: str
    """As the repository's tokens name it: `OWNER@ID/NAME@ID`, or `OWNER/NAME` for one from before July 2026."""
    environment: str
    policies: Sequence[pulumi.Input[str]]
    """ARNs of managed policies."""
    provider_arn: pulumi.Input[str] | None = None
    """An account has one provider for GitHub. By default it is made here."""


class GithubRole(Component):
    role_arn: pulumi.Output[str]
    provider_arn: pulumi.Output[str]

    def __init__(self, name: str, args: GithubRoleArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        claims = {f"{ISSUER}:aud": _AUDIENCE, f"{ISSUER}:sub": subject(args.repository, args.environment)}
        super().__init__("rayform:aws:GithubRole", name, opts)
        self.provider_arn = pulumi.Output.from_input(args.provider_arn or self._trust_github())

        def trust(provider: str) -> str:
            statement = {
                "Effect": "Allow",
                "Principal": {"Federated": provider},
                "Action": "sts:AssumeRoleWithWebIdentity",
                "Condition": {"StringEquals": claims},
            }
            return json.dumps({"Version": "2012-10-17", "Statement": [statement]})

        # Two hours, so that the credentials outlast a slow launch.
        role = aws.iam.Role(
            self.child_name("role"),
            assume_role_policy=self.provider_arn.apply(trust),
            max_session_duration=7200,
            opts=self.child_options(),
        )
        for key, policy in keyed(args.policies).items():
            aws.iam.RolePolicyAttachment(
                self.child_name(f"policy-{key}"), role=role.name, policy_arn=policy, opts=self.child_options()
            )
        self.role_arn = role.arn
        self.publish("role_arn", "provider_arn")

    def _trust_github(self) -> pulumi.Output[str]:
        provider = aws.iam.OpenIdConnectProvider(
            self.child_name("provider"), url=f"https://{ISSUER}", client_id_lists=[_AUDIENCE], opts=self.child_options()
        )
        return provider.arn

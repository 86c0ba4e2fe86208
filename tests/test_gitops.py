import json
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import celpy
import pytest
import yaml

from rayform.aws.github import GithubRole, GithubRoleArgs
from rayform.gcp.github import GithubIdentity, GithubIdentityArgs
from rayform.infra.github import subject
from tests.rig.paths import DOWNLOADS, REPOSITORY

WORKFLOWS = sorted((REPOSITORY / ".github/workflows").iterdir())


def test_init_writes_the_workflows_that_this_repository_has():
    shipped = {each.name: each.read_text() for each in (files("rayform.cli") / "templates/workflows").iterdir()}
    assert shipped == {each.name: each.read_text() for each in WORKFLOWS}


def test_the_workflows_pass_zizmor():
    subprocess.run([Path(sys.prefix, "bin/zizmor"), "--offline", "--quiet", *WORKFLOWS], check=True)


@pytest.mark.usefixtures("rig_available")
def test_the_workflows_pass_actionlint():
    subprocess.run([DOWNLOADS / "actionlint/bin/actionlint", *WORKFLOWS], cwd=REPOSITORY, check=True)


def test_the_aws_roles_trust_one_environment_each_and_share_a_provider(cloud):
    def program():
        first = GithubRole("a", GithubRoleArgs(repository="acme/ml", environment="prod", policies=["arn:p"]))
        args = GithubRoleArgs(repository="acme@1/ml@2", environment="dev", policies=[], provider_arn=first.provider_arn)
        return [first.provider_arn, GithubRole("b", args).role_arn]

    provider, _ = cloud.run(program)
    assert (len(cloud.all("OpenIdConnectProvider")), cloud.one("RolePolicyAttachment")["policyArn"]) == (1, "arn:p")
    subjects = {"a-role": "repo:acme/ml:environment:prod", "b-role": "repo:acme@1/ml@2:environment:dev"}
    for name, who in subjects.items():
        (statement,) = json.loads(cloud.inputs("Role")[name]["assumeRolePolicy"])["Statement"]
        assert statement["Principal"] == {"Federated": provider}
        assert list(statement["Condition"]["StringEquals"].values()) == ["sts.amazonaws.com", who]


def test_the_gcp_identity_admits_one_environment(cloud):
    args = GithubIdentityArgs(project="p", repository="acme/ml", environment="prod", roles=["roles/viewer"])
    cloud.run(lambda: GithubIdentity("a", args).service_account)
    cel = celpy.Environment()
    condition = cel.program(cel.compile(cloud.one("WorkloadIdentityPoolProvider")["attributeCondition"]))
    callers = ["acme/ml:environment:prod", "acme/ml:environment:prod-preview", "acme/other:environment:prod"]
    admitted = [condition.evaluate({"assertion": celpy.json_to_cel({"sub": f"repo:{each}"})}) for each in callers]
    assert list(map(bool, admitted)) == [True, False, False]


@pytest.mark.parametrize(("repository", "environment"), [("acme/*", "prod"), ("acme/ml", "*"), ("acme/ml", "a' || '")])
def test_a_subject_cannot_be_widened(repository, environment):
    with pytest.raises(ValueError, match=r"^(repository|environment): "):
        subject(repository, environment)


def test_the_gcp_identity_enables_the_apis_that_signing_in_needs(cloud):
    args = GithubIdentityArgs(project="p", repository="acme@1/ml@2", environment="prod", roles=[])
    cloud.run(lambda: GithubIdentity("a", args).service_account)
    enabled = {each["service"].split(".")[0] for each in cloud.inputs("Service").values()}
    assert {"iam", "iamcredentials", "sts"} <= enabled


def test_gcp_takes_no_subject_over_127_bytes(cloud):
    def args(length):
        name = "r" * (length - len("repo:acme/:environment:prod"))
        return GithubIdentityArgs(project="p", repository=f"acme/{name}", environment="prod", roles=[])

    cloud.run(lambda: GithubIdentity("a", args(127)).service_account)
    with pytest.raises(ValueError, match="has 128 bytes"):
        GithubIdentity("b", args(128))


def test_the_prefix_that_github_prints_can_be_pasted_as_the_repository():
    assert subject("repo:acme@1/ml@2", "prod") == "repo:acme@1/ml@2:environment:prod"


def test_the_workflows_install_one_version_of_pulumi():
    steps = yaml.safe_load((REPOSITORY / ".github/workflows/stack.yml").read_text())["jobs"]["run"]["steps"]
    (install,) = [step for step in steps if step.get("uses", "").startswith("pulumi/actions@")]
    assert re.fullmatch(r"\d+\.\d+\.\d+", install["with"]["pulumi-version"])

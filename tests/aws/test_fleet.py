import boto3
import pytest
from botocore.client import BaseClient
from botocore.exceptions import LoginError
from moto import mock_aws

from rayform.aws.credentials import Credentials
from rayform.aws.fleet import Ec2Fleet
from rayform.core.errors import LaunchError
from rayform.launch.request import Request, Secrets
from rayform.launch.sweep import sweep
from tests.specs import config_of


@pytest.fixture(autouse=True)
def moto(monkeypatch, home):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(Ec2Fleet, "poll_seconds", 0)
    with mock_aws():
        yield


def fleet(account="123456789012", **credentials):
    request = Request(target="aws", place={"account": account, "region": "us-west-2"}, config=config_of())
    return Ec2Fleet(request, Secrets(auth_token="t", credentials=credentials))


def launch(cluster, count=1):
    tags = [{"ResourceType": "instance", "Tags": [{"Key": "ray-cluster-name", "Value": cluster}]}]
    ec2 = boto3.resource("ec2", "us-west-2")
    return ec2.create_instances(ImageId="ami-12c6146b", MinCount=count, MaxCount=count, TagSpecifications=tags)


def test_a_sweep_removes_running_and_stopped_nodes_of_this_cluster_only():
    instances = [*launch("train-dev", 2), *launch("train-dev-2")]
    instances[0].stop()
    sweep(fleet())
    for instance in instances:
        instance.reload()
    assert [instance.state["Name"] for instance in instances] == ["terminated", "terminated", "running"]


def test_credentials_for_another_account_are_refused():
    with pytest.raises(LaunchError, match=r"in AWS account 222222222222, but .* for 123456789012"):
        fleet("222222222222")


def test_the_providers_role_is_assumed_for_the_sweep_and_for_ray():
    launch("train-dev")
    other = fleet("222222222222", assume_roles='[{"roleArn": "arn:aws:iam::222222222222:role/deploy"}]')
    assert other.nodes() == []
    assert other.ray_environment()["AWS_ACCESS_KEY_ID"].startswith("ASIA")


def test_the_providers_profile_beats_keys_in_the_environment(home):
    (home / "keys").write_text("[ml]\naws_access_key_id = ML\naws_secret_access_key = secret\n")
    credentials = Credentials("us-west-2", {"profile": "ml", "shared_credentials_files": '["~/keys"]'})
    environment = credentials.environment()
    assert (environment["AWS_PROFILE"], environment.get("AWS_ACCESS_KEY_ID")) == ("ml", None)
    assert credentials.session(environment).get_credentials().access_key == "ML"


def test_a_profile_from_aws_login_is_understood(home):
    (home / "config").write_text("[profile ml]\nlogin_session = arn:aws:iam::123456789012:user/me\n")
    credentials = Credentials("us-west-2", {"profile": "ml", "shared_config_files": '["~/config"]'})
    # With no sign-in saved, the error is about that, and not about a missing package.
    with pytest.raises(LoginError):
        credentials.session(credentials.environment()).get_credentials().get_frozen_credentials()


def test_a_roles_duration_is_asked_for(monkeypatch):
    asked = []
    make_call = BaseClient._make_api_call
    monkeypatch.setattr(BaseClient, "_make_api_call", lambda *call: asked.append(call[2]) or make_call(*call))
    Credentials(
        "us-west-2", {"assume_roles": [{"roleArn": "arn:aws:iam::222222222222:role/a", "duration": "2h30m"}]}
    ).environment()
    assert asked[0]["DurationSeconds"] == 9000

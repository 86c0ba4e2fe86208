"""Acting as the Pulumi provider does: with its profile, its keys and its assumed roles."""

import os
import re
from pathlib import Path
from typing import Any

import boto3
import botocore.session

from rayform.launch.provider_settings import MaybeJson, ProviderModel
from rayform.launch.request import ProviderSettings

_KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_FILE_VARIABLES = {
    "shared_config_files": ("AWS_CONFIG_FILE", "config_file"),
    "shared_credentials_files": ("AWS_SHARED_CREDENTIALS_FILE", "credentials_file"),
}


class AssumedRole(ProviderModel):
    role_arn: str
    session_name: str = "rayform"
    duration: str = ""
    external_id: str | None = None
    source_identity: str | None = None
    policy: str | None = None
    policy_arns: list[str] = []
    tags: dict[str, str] = {}
    transitive_tag_keys: list[str] = []
    web_identity_token: str | None = None
    web_identity_token_file: str | None = None


class AwsProviderSettings(ProviderModel):
    profile: str | None = None
    access_key: str | None = None
    secret_key: str | None = None
    token: str | None = None
    shared_config_files: MaybeJson[list[str]] = []
    shared_credentials_files: MaybeJson[list[str]] = []
    assume_role_with_web_identity: MaybeJson[AssumedRole | None] = None
    assume_roles: MaybeJson[list[AssumedRole]] = []


class Credentials:
    def __init__(self, region: str, provider: ProviderSettings) -> None:
        self._region, self._provider = region, AwsProviderSettings.model_validate(provider)

    def environment(self) -> dict[str, str]:
        """The environment for child processes. Roles are assumed anew, so that each child has their whole duration."""
        provider = self._provider
        environment = dict(os.environ)
        for setting, (variable, _) in _FILE_VARIABLES.items():
            if paths := getattr(provider, setting):
                environment[variable] = str(Path(paths[-1]).expanduser())
        if provider.profile:
            environment = _without_identity(environment) | {"AWS_PROFILE": provider.profile}
        if provider.access_key:
            environment = _with_keys(environment, provider.access_key, provider.secret_key, provider.token)
        if web := provider.assume_role_with_web_identity:
            token = web.web_identity_token or _read_token(web, environment)
            sts = self.session(environment).client("sts")
            granted = sts.assume_role_with_web_identity(**_role_arguments(web), WebIdentityToken=token)
            environment = _with_role(environment, granted)
        for role in provider.assume_roles:
            sts = self.session(environment).client("sts")
            environment = _with_role(environment, sts.assume_role(**_role_arguments(role)))
        return environment

    def session(self, environment: dict[str, str]) -> boto3.Session:
        """A session that acts as a child process with this environment would."""
        core = botocore.session.Session()
        for variable, setting in _FILE_VARIABLES.values():
            if variable in environment:
                core.set_config_variable(setting, environment[variable])
        if "AWS_ACCESS_KEY_ID" in environment:
            core.set_credentials(*(environment.get(name) for name in _KEY_VARIABLES))  # type: ignore[arg-type]
        elif "AWS_PROFILE" in environment:
            core.set_config_variable("profile", environment["AWS_PROFILE"])
        return boto3.Session(botocore_session=core, region_name=self._region)


def _role_arguments(role: AssumedRole) -> dict[str, Any]:
    arguments = {
        "RoleArn": role.role_arn,
        "RoleSessionName": role.session_name,
        "DurationSeconds": _seconds(role.duration),
        "ExternalId": role.external_id,
        "SourceIdentity": role.source_identity,
        "Policy": role.policy,
        "PolicyArns": [{"arn": arn} for arn in role.policy_arns],
        "Tags": [{"Key": key, "Value": value} for key, value in role.tags.items()],
        "TransitiveTagKeys": role.transitive_tag_keys,
    }
    return {name: value for name, value in arguments.items() if value}


def _seconds(duration: str) -> int:
    """Parses a duration in the provider's form, such as 1h30m."""
    units = {"h": 3600, "m": 60, "s": 1}
    return int(sum(float(count) * units[unit] for count, unit in re.findall(r"([\d.]+)([hms])", duration)))


def _read_token(web: AssumedRole, environment: dict[str, str]) -> str:
    path = web.web_identity_token_file or environment["AWS_WEB_IDENTITY_TOKEN_FILE"]
    return Path(path).expanduser().read_text().strip()


def _without_identity(environment: dict[str, str]) -> dict[str, str]:
    others = ("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_SECURITY_TOKEN", "AWS_WEB_IDENTITY_TOKEN_FILE")
    return {key: value for key, value in environment.items() if key not in (*_KEY_VARIABLES, *others)}


def _with_keys(environment: dict[str, str], *keys: str | None) -> dict[str, str]:
    return _without_identity(environment) | {name: key for name, key in zip(_KEY_VARIABLES, keys, strict=True) if key}


def _with_role(environment: dict[str, str], granted: Any) -> dict[str, str]:
    keys = granted["Credentials"]
    return _with_keys(environment, keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])

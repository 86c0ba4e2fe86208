"""Acting as the Pulumi provider does: with its profile, its keys and its assumed roles."""

import json
import os
import re
from pathlib import Path
from typing import Any

import boto3
import botocore.session

PROVIDER_SETTINGS = (
    "profile",
    "access_key",
    "secret_key",
    "token",
    "shared_config_files",
    "shared_credentials_files",
    "assume_role_with_web_identity",
    "assume_roles",
)
_KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_FILE_VARIABLES = {
    "shared_config_files": ("AWS_CONFIG_FILE", "config_file"),
    "shared_credentials_files": ("AWS_SHARED_CREDENTIALS_FILE", "credentials_file"),
}


class Credentials:
    def __init__(self, region: str, provider: dict[str, Any]) -> None:
        self._region = region
        self._provider = {key: _decoded(key, value) for key, value in provider.items() if value}

    def environment(self) -> dict[str, str]:
        """For child processes. Roles are assumed anew, so that each child has their whole `duration`."""
        provider = self._provider
        environment = dict(os.environ)
        for setting, (variable, _) in _FILE_VARIABLES.items():
            if setting in provider:
                environment[variable] = str(Path(provider[setting][-1]).expanduser())
        if "profile" in provider:
            environment = _without_identity(environment) | {"AWS_PROFILE": provider["profile"]}
        if "access_key" in provider:
            keys = provider["access_key"], provider.get("secret_key"), provider.get("token")
            environment = _with_keys(environment, *keys)
        if web := provider.get("assume_role_with_web_identity"):
            token = web.get("web_identity_token") or _read_token(web, environment)
            sts = self.session(environment).client("sts")
            granted = sts.assume_role_with_web_identity(**_role_arguments(web), WebIdentityToken=token)
            environment = _with_role(environment, granted)
        for role in provider.get("assume_roles", []):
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


def _decoded(setting: str, value: Any) -> Any:
    """Pulumi hands lists and objects over as JSON text, with keys in either case style."""
    if isinstance(value, str) and setting.startswith(("assume_", "shared_")):
        value = json.loads(value)
    if setting == "assume_roles":
        return [_snake_keys(role) for role in value]
    return _snake_keys(value) if isinstance(value, dict) else value


def _snake_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    return {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in mapping.items()}


def _role_arguments(role: dict[str, Any]) -> dict[str, Any]:
    arguments = {
        "RoleArn": role["role_arn"],
        "RoleSessionName": role.get("session_name") or "rayform",
        "DurationSeconds": _seconds(role.get("duration") or ""),
        "ExternalId": role.get("external_id"),
        "SourceIdentity": role.get("source_identity"),
        "Policy": role.get("policy"),
        "PolicyArns": [{"arn": arn} for arn in role.get("policy_arns") or ()],
        "Tags": [{"Key": key, "Value": value} for key, value in (role.get("tags") or {}).items()],
        "TransitiveTagKeys": role.get("transitive_tag_keys"),
    }
    return {name: value for name, value in arguments.items() if value}


def _seconds(duration: str) -> int:
    """From the provider's form, such as 1h30m."""
    units = {"h": 3600, "m": 60, "s": 1}
    return int(sum(float(count) * units[unit] for count, unit in re.findall(r"([\d.]+)([hms])", duration)))


def _read_token(web: dict[str, Any], environment: dict[str, str]) -> str:
    path = web.get("web_identity_token_file") or environment["AWS_WEB_IDENTITY_TOKEN_FILE"]
    return Path(path).expanduser().read_text().strip()


def _without_identity(environment: dict[str, str]) -> dict[str, str]:
    others = ("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_SECURITY_TOKEN", "AWS_WEB_IDENTITY_TOKEN_FILE")
    return {key: value for key, value in environment.items() if key not in (*_KEY_VARIABLES, *others)}


def _with_keys(environment: dict[str, str], *keys: str | None) -> dict[str, str]:
    return _without_identity(environment) | {name: key for name, key in zip(_KEY_VARIABLES, keys, strict=True) if key}


def _with_role(environment: dict[str, str], granted: Any) -> dict[str, str]:
    keys = granted["Credentials"]
    return _with_keys(environment, keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])

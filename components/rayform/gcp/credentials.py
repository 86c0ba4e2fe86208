"""Acting as the Pulumi provider does: with its token, its key or the account that it impersonates."""

import json
import os
from pathlib import Path
from typing import Any

import google.auth
from google.auth import impersonated_credentials
from google.oauth2.credentials import Credentials as Token

from rayform.launch.provider_settings import MaybeJson, ProviderModel
from rayform.launch.request import ProviderSettings
from rayform.node.clouds.gcp_api import SCOPES

TOKEN_VARIABLE = "GOOGLE_OAUTH_ACCESS_TOKEN"
GCLOUD_TOKEN_VARIABLE = "CLOUDSDK_AUTH_ACCESS_TOKEN"
SETTINGS_VARIABLE = "RAYFORM_GCP_CREDENTIALS"
"""Takes the provider's settings to `ray up`, as JSON."""

_KEY_VARIABLES = ("GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON")
_DEFAULT_KEY_VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"


class GcpProviderSettings(ProviderModel):
    access_token: str | None = None
    credentials: str | None = None
    impersonate_service_account: str | None = None
    impersonate_service_account_delegates: MaybeJson[list[str]] = []


def load(settings: ProviderSettings) -> Any:
    """Signs in, trying in the provider's order: its settings, its variables, and the application default."""
    provider = GcpProviderSettings.model_validate(settings)
    token, key = _token_and_key(provider)
    credentials: Any
    if token:
        credentials = Token(token)
    elif key:
        text = key.read_text() if isinstance(key, Path) else key
        credentials, _ = google.auth.load_credentials_from_dict(json.loads(text), SCOPES)
    else:
        credentials, _ = google.auth.default(SCOPES)
    if account := provider.impersonate_service_account or os.environ.get("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"):
        delegates = provider.impersonate_service_account_delegates
        return impersonated_credentials.Credentials(credentials, account, SCOPES, delegates)
    return credentials


def as_environment(settings: ProviderSettings) -> dict[str, str]:
    """The variables with which `inherited` gives the same credentials in a child process, whatever its folder."""
    provider = GcpProviderSettings.model_validate(settings)
    token, key = _token_and_key(provider)
    resolved = provider.model_copy(update={"access_token": token, "credentials": key and str(key)})
    variables = {SETTINGS_VARIABLE: resolved.model_dump_json()}
    if path := os.environ.get(_DEFAULT_KEY_VARIABLE):
        variables[_DEFAULT_KEY_VARIABLE] = str(Path(path).absolute())
    return variables


def inherited() -> Any:
    return load(json.loads(os.environ.get(SETTINGS_VARIABLE, "{}")))


def _token_and_key(provider: GcpProviderSettings) -> tuple[str | None, str | Path | None]:
    """The key is JSON or a file."""
    token, key = provider.access_token, provider.credentials
    if not token and not key:
        token = os.environ.get(TOKEN_VARIABLE)
        key = next(filter(None, map(os.environ.get, _KEY_VARIABLES)), None)
    return token, Path(key).expanduser().absolute() if key and not key.lstrip().startswith("{") else key

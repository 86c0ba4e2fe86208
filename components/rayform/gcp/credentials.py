"""Acting as the Pulumi provider does: with its token, its key or the account that it impersonates."""

import json
import os
from pathlib import Path
from typing import Any

import google.auth
from google.auth import impersonated_credentials
from google.oauth2.credentials import Credentials as Token

from rayform.node.providers.gcp_api import SCOPES

TOKEN_VARIABLE = "GOOGLE_OAUTH_ACCESS_TOKEN"
GCLOUD_TOKEN_VARIABLE = "CLOUDSDK_AUTH_ACCESS_TOKEN"
SETTINGS_VARIABLE = "RAYFORM_GCP_CREDENTIALS"
"""Takes the provider's settings to `ray up`, as JSON."""
PROVIDER_SETTINGS = (
    "access_token",
    "credentials",
    "impersonate_service_account",
    "impersonate_service_account_delegates",
)

_KEY_VARIABLES = ("GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON")


def load(provider: dict[str, Any]) -> Any:
    """In the provider's order: its settings, then its variables, then the application default."""
    token, key = provider.get("access_token"), provider.get("credentials")
    if not token and not key:
        token = os.environ.get(TOKEN_VARIABLE)
        key = next(filter(None, map(os.environ.get, _KEY_VARIABLES)), None)
    credentials: Any
    if token:
        credentials = Token(token)
    elif key:
        text = key if key.lstrip().startswith("{") else Path(key).expanduser().read_text()
        credentials, _ = google.auth.load_credentials_from_dict(json.loads(text), SCOPES)
    else:
        credentials, _ = google.auth.default(SCOPES)
    if account := provider.get("impersonate_service_account") or os.environ.get("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"):
        delegates = provider.get("impersonate_service_account_delegates") or []
        delegates = json.loads(delegates) if isinstance(delegates, str) else delegates
        return impersonated_credentials.Credentials(credentials, account, SCOPES, delegates)
    return credentials

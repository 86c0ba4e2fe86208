"""Acting as the Pulumi provider does: with its token, its key or the account that it impersonates."""

import json
import os
from pathlib import Path
from typing import Any

import google.auth
from google.auth import impersonated_credentials
from google.oauth2.credentials import Credentials as Token

TOKEN_VARIABLE = "GOOGLE_OAUTH_ACCESS_TOKEN"
PROVIDER_SETTINGS = (
    "access_token",
    "credentials",
    "impersonate_service_account",
    "impersonate_service_account_delegates",
)

_KEY_VARIABLES = ("GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON")
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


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
        credentials, _ = google.auth.load_credentials_from_dict(json.loads(text), _SCOPES)
    else:
        credentials, _ = google.auth.default(_SCOPES)
    if account := provider.get("impersonate_service_account") or os.environ.get("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"):
        delegates = provider.get("impersonate_service_account_delegates") or []
        delegates = json.loads(delegates) if isinstance(delegates, str) else delegates
        return impersonated_credentials.Credentials(credentials, account, _SCOPES, delegates)
    return credentials

"""The node provider that the rendered YAML names, for `ray` commands on the launcher.

Unlike Ray's own, it has no set-up step that grants project-wide admin roles whatever the config says.
"""

import contextlib
import os
import threading
import time
from typing import Any

from google.auth.exceptions import GoogleAuthError

from rayform.gcp import credentials
from rayform.node.ray_adapter.providers import gcp


class GcpNodeProvider(gcp.GcpNodeProvider):
    def __init__(self, provider_config: dict[str, Any], cluster_name: str) -> None:
        super().__init__(provider_config, cluster_name)
        # In a `ray` command that the user runs, gcloud has its own sign-in.
        if credentials.SETTINGS_VARIABLE in os.environ:
            threading.Thread(target=self._renew_gclouds_token, daemon=True).start()

    def credentials(self) -> Any:
        """The Pulumi provider's. They come in the environment, as Ray logs the config and sends it to the head."""
        return credentials.inherited()

    def prepare_for_head_node(self, cluster_config: dict[str, Any]) -> dict[str, Any]:
        """The head has no rayform to import. Its autoscaler never runs the set-up step, and knows ours as `gcp`."""
        provider = {key: value for key, value in cluster_config["provider"].items() if key != "module"}
        return cluster_config | {"provider": provider | {"type": "gcp"}}

    def _renew_gclouds_token(self) -> None:
        """Keeps the variable fresh that each new ssh hands to its IAP tunnel."""
        while True:
            with contextlib.suppress(GoogleAuthError):  # The old token has minutes left.
                if (token := self.api.token()) != os.environ.get(credentials.GCLOUD_TOKEN_VARIABLE):
                    os.environ[credentials.GCLOUD_TOKEN_VARIABLE] = token
            time.sleep(2)

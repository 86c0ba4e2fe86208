"""Ray's GCP node provider without its set-up step, which grants project-wide admin roles whatever the config says."""

import os
from typing import Any

from ray.autoscaler._private.gcp.node_provider import GCPNodeProvider

from rayform.gcp.credentials import TOKEN_VARIABLE


class GcpNodeProvider(GCPNodeProvider):  # type: ignore[misc]
    def __init__(self, provider_config: dict[str, Any], cluster_name: str) -> None:
        # On a copy, so that the token stays out of the config, which Ray logs and sends to the head.
        if token := os.environ.get(TOKEN_VARIABLE):
            provider_config = provider_config | {"gcp_credentials": {"type": "credentials_token", "credentials": token}}
        super().__init__(provider_config, cluster_name)

    @staticmethod
    def bootstrap_config(cluster_config: dict[str, Any]) -> dict[str, Any]:
        return cluster_config

    def prepare_for_head_node(self, cluster_config: dict[str, Any]) -> dict[str, Any]:
        """The autoscaler never runs that step, so the head can use Ray's own provider and needs no rayform."""
        provider = {key: value for key, value in cluster_config["provider"].items() if key != "module"}
        return cluster_config | {"provider": provider | {"type": "gcp"}}

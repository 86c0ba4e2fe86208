"""Finds a cluster's launch request and secrets in its stack's state."""

import json
from dataclasses import dataclass
from typing import Any

from rayform.core.errors import LaunchError
from rayform.launch.request import SECRETS_VARIABLE, Secrets, Stored

_PULUMI_SECRET = "4dabf18193072939515e22adb298388d"
"""The key that marks a secret in Pulumi's state."""


class _Addressed(Stored):
    target: str = "slurm"
    """Format 1 names every target but this one."""


@dataclass(frozen=True)
class SavedCluster:
    """The inputs of a cluster's teardown resource."""

    request: str
    """As JSON, in the form that its target wrote."""
    secrets: Secrets

    @property
    def target(self) -> str:
        return _Addressed.model_validate_json(self.request).target

    @classmethod
    def from_export(cls, exported: str, name: str | None = None) -> "SavedCluster":
        """Reads the output of `pulumi stack export --show-secrets`. `name` is a RayCluster's, or its cluster's."""
        resources = json.loads(exported, object_hook=_reveal)["deployment"].get("resources", [])
        by_urn = {resource["urn"]: resource for resource in resources}
        clusters = [
            (each["parent"].rpartition("::")[2], by_urn[each["parent"]].get("outputs", {}).get("cluster_name"), each)
            for each in resources
            if "rayform:index:RayCluster$" in each["urn"] and each["urn"].endswith("-teardown")
        ]
        if not clusters:
            raise LaunchError("the stack has no cluster; run `pulumi up`")
        states = [each["outputs"] for *names, each in clusters if not name or name in names]
        if len(states) != 1:
            cause = f"the stack has no cluster named {name}" if not states else "the stack has several clusters"
            raise LaunchError(f"{cause}; give --cluster with one of: {', '.join(each[0] for each in clusters)}")
        (state,) = states
        if "stdin" not in state:  # A dynamic resource, and not a command.
            return cls(state["request"], Secrets(**state))
        secrets = state["environment"].get(SECRETS_VARIABLE)
        return cls(state["stdin"], Secrets.model_validate_json(secrets) if secrets else Secrets(auth_token=""))


def _reveal(value: dict[str, Any]) -> Any:
    is_secret = _PULUMI_SECRET in value and "plaintext" in value
    return json.loads(value["plaintext"], object_hook=_reveal) if is_secret else value

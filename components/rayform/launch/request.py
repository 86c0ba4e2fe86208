"""The launcher's inputs. They are saved in Pulumi's state, and a later release replays them at destroy.

So a field is never renamed or made required, and unknown fields are ignored.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from rayform.render.changes import Fingerprint

LAUNCH_VARIABLE = "RAYFORM_LAUNCH"
SECRETS_VARIABLE = "RAYFORM_SECRETS"


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class Request(Stored):
    format: Literal[1] = 1
    target: str
    place: dict[str, Any] = {}
    """Where the nodes are and who may act there, in the target's own terms."""
    config: dict[str, Any]
    launch: bool = True
    timeout: int = 1800
    when_busy: str = "refuse"

    @property
    def cluster(self) -> str:
        return str(self.config["cluster_name"])

    @property
    def metadata(self) -> dict[str, Any]:
        return dict(self.config["metadata"]["rayform"])

    @property
    def groups(self) -> dict[str, Any]:
        return dict(self.metadata["groups"])

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(**self.metadata["fingerprint"])


class Secrets(Stored):
    auth_token: str
    ssh_private_key: str | None = None
    variables: dict[str, str] = {}
    """The values of `software.secrets`."""
    credentials: dict[str, Any] = {}
    """What the Pulumi provider was configured with, if anything."""

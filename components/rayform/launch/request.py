"""The launcher's inputs. They are saved in Pulumi's state, and a later release replays them at destroy.

So a field is never renamed or made required, and unknown fields are ignored.
"""

from functools import cached_property
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, JsonValue

from rayform.core.plan import Proof, RayConfig
from rayform.node.messages import ClusterMetadata, Outline

LAST_OUTPUT_VARIABLE = "PULUMI_COMMAND_STDOUT"
"""Pulumi hands a step its last output back. So `gate` knows of the old cluster, and `up` of the job that it started."""
LAUNCH_VARIABLE = "RAYFORM_LAUNCH"
PREVIEW_VARIABLE = "RAYFORM_PREVIEW"
SECRETS_VARIABLE = "RAYFORM_SECRETS"

ProviderSettings: TypeAlias = dict[str, JsonValue]
"""What the cloud's Pulumi provider was configured with. Each cloud's `credentials` module parses it."""


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class ClusterRef(Stored):
    """Enough to find and reach a cluster's nodes. Destroy reads no more than this."""

    format: Literal[1] = 1
    target: str
    place: dict[str, str] = {}
    """Where the nodes are, in the target's own terms, such as an account and a region."""
    config: RayConfig
    """At least its `cluster_name` and `auth`."""

    @property
    def cluster(self) -> str:
        return str(self.config["cluster_name"])


class Request(ClusterRef):
    """For the steps that run before the cloud's resources exist, and so before the whole Ray config does."""

    launch: bool = True
    timeout: int = 1800
    when_busy: str = "refuse"
    component: str = "ray"
    """The name of the RayCluster in the Pulumi program, which stays when the cluster's name changes."""
    proof: Proof | None = None
    """Only the gate has it."""

    @cached_property
    def outline(self) -> Outline:
        return Outline.model_validate(self.config["metadata"]["rayform"])


class LaunchRequest(Request):
    """A request with the whole Ray config."""

    @cached_property
    def metadata(self) -> ClusterMetadata:
        return ClusterMetadata.in_config(self.config)


class Secrets(Stored):
    auth_token: str
    ssh_private_key: str | None = None
    variables: dict[str, str] = {}
    """The values of `software.secrets`."""
    credentials: ProviderSettings = {}

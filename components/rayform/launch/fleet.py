"""A cluster's nodes as the target sees them, whether or not Ray runs on them."""

import math
import os
import re
import subprocess
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TypeAlias

from rayform.core.cost import own_prices
from rayform.core.plan import RayConfig
from rayform.core.reservations import Reservation
from rayform.launch.process import say_phases
from rayform.launch.request import ClusterRef, Secrets
from rayform.node.buckets import Bucket, Folder
from rayform.node.ledger import Billed
from rayform.node.paths import USUAL_PORTS
from rayform.node.prices import Billables, Prices

_LAST_WORDS_SECONDS = 5


@dataclass(frozen=True)
class Node:
    id: str
    tags: Mapping[str, str]
    running: bool
    """False while it is stopped or on its way out."""
    private_address: str | None = None
    public_address: str | None = None
    launched: float = 0
    """When the cloud started it, in seconds since 1970."""
    machine: str = ""
    is_spot: bool = False
    zone: str = ""

    @property
    def is_head(self) -> bool:
        return self.tags.get("ray-node-type") == "head"

    @property
    def node_type(self) -> str:
        return self.tags.get("ray-user-node-type", "unknown")

    @property
    def billed(self) -> Billed:
        return Billed(self.id, self.node_type, self.zone, self.launched)

    @property
    def is_from_autoscaler(self) -> bool:
        return "ray-launch-request" in self.tags

    @property
    def was_set_up(self) -> bool:
        """Whether the node's first set-up and start have succeeded."""
        return "ray-runtime-config" in self.tags


@dataclass(frozen=True)
class KnownError:
    """An error of the cloud's that we can explain."""

    pattern: str
    fix: str
    passes: bool = False
    """Whether `ray up` is worth trying again shortly."""
    lasting_after: float = math.inf
    """For how many seconds it may go on before waiting for workers is given up."""
    ends_ray_up: bool = False
    """Whether to stop `ray up`, which would take this for a slow boot and keep trying for 15 minutes."""


DELETED_BY_HAND = "A resource of this stack was deleted outside Pulumi. `pulumi up --refresh` makes it again."


class Fleet(ABC):
    poll_seconds: float = 2
    reconnect_seconds: float = 0
    """For how long an update keeps trying a head that it cannot connect to."""
    known_errors: Sequence[KnownError] = ()

    @abstractmethod
    def nodes(self) -> list[Node]:
        """Every node that is not yet gone, in any state."""

    @abstractmethod
    def terminate(self, nodes: Sequence[Node]) -> None:
        """Starts removing the nodes. One that is already gone is no error."""

    @abstractmethod
    def tag(self, nodes: Sequence[Node], tags: Mapping[str, str]) -> None:
        """Adds to the nodes' tags."""

    @abstractmethod
    def untag(self, nodes: Sequence[Node], keys: Collection[str]) -> None: ...

    @abstractmethod
    def command(self, node: Node, script: str, terminal: bool = False) -> tuple[list[str], dict[str, str]]:
        """The words and the environment that run bash where the node's Ray runs."""

    @abstractmethod
    def ray_environment(self) -> dict[str, str]:
        """The environment in which Ray's CLI acts on these nodes."""

    def bucket(self, url: str) -> AbstractContextManager[Bucket]:
        """Opens the cluster's storage or its records as the deployer. Inside it, errors become LaunchErrors."""
        return nullcontext(Folder(url))

    def run(self, node: Node, script: str, timeout: float, given: str = "") -> subprocess.CompletedProcess[str]:
        return run_quietly(*self.command(node, script), timeout, given)

    def run_on_the_machine(self, node: Node, script: str, timeout: float) -> subprocess.CompletedProcess[str]:
        """As `run`, but outside any container."""
        return self.run(node, script, timeout)

    def share_connections(self, idle_seconds: int) -> None:  # noqa: B027
        """From now on, the commands for a node use one connection, which is kept until it has been idle so long."""

    def close_connections(self) -> None:  # noqa: B027
        """Ends the shared ones."""

    def ends_itself(self, node_config: RayConfig) -> bool:
        """Whether such a node gets our boot script, which ends it if no head ever sets it up."""
        return False

    def prices(self, billables: Billables) -> Prices:
        """Never fails: a price that cannot be looked up is unknown."""
        return own_prices(billables)

    def quotas(self, names: Collection[str]) -> dict[str, float]:
        """The limits of those of the quotas that can be read."""
        return {}

    def reservation(self, id_: str) -> Reservation:
        """Raises if the cloud has none that the cluster could use."""
        return Reservation(id=id_)

    def registry_login(self, image: str) -> tuple[str, str] | None:
        """The deployer's user name and password for an image in the cloud's registry, if it can have them."""
        return None

    def dashboard_port(self, head: Node) -> int:
        return USUAL_PORTS["dashboard"]

    def tools(self) -> Mapping[str, str]:
        """The programs that Ray's CLI needs here, each with how to get it."""
        return {}

    def known_error(self, text: str) -> KnownError | None:
        return next((each for each in self.known_errors if re.search(each.pattern, text)), None)

    def head(self) -> Node | None:
        return next((node for node in self.nodes() if node.is_head and node.running), None)


def run_quietly(
    words: list[str], environment: dict[str, str], timeout: float, given: str = ""
) -> subprocess.CompletedProcess[str]:
    """Shows only the phases that the command reports on standard error, each as it comes."""
    reading, writing = os.pipe()
    errors: list[str] = []

    def read() -> None:
        with os.fdopen(reading, errors="replace") as lines:
            errors.extend(say_phases(lines))

    # A daemon, as ssh's proxy command can outlive a time-out and keep the pipe open.
    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    with os.fdopen(writing) as pipe:
        result = subprocess.run(
            words,
            env=environment,
            input=given,
            stdout=subprocess.PIPE,
            stderr=pipe,
            text=True,
            errors="replace",
            timeout=timeout,
            start_new_session=True,
        )
    reader.join(_LAST_WORDS_SECONDS)
    result.stderr = "".join(errors)
    return result


OpenFleet: TypeAlias = Callable[[ClusterRef, Secrets], Fleet]

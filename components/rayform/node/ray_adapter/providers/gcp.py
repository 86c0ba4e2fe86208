"""A Compute Engine node provider that works on many nodes at once.

Ray's own holds one lock while it waits for an operation, takes one that is still running after a minute for a success,
and reads one page of a listing. This one names and labels nodes as Ray's does, so each finds the other's.
"""

from __future__ import annotations

import copy
import logging
import os
import threading
import uuid
from collections.abc import Callable
from typing import Any

import google.auth
from ray.autoscaler.node_provider import NodeProvider

from ...agent import boot_script
from ...clouds.gcp_api import (
    ALIVE,
    AT_ONCE,
    SCOPES,
    Api,
    GcpError,
    Instances,
    Json,
    for_each,
    private_address,
    public_address,
    retried,
    started_at,
)
from ...ledger import Billed

# Below Ray's logger, so that it writes to the autoscaler's log.
logger = logging.getLogger("ray.autoscaler.rayform")


class GcpNodeProvider(NodeProvider):  # type: ignore[misc]
    boot_script_for = staticmethod(boot_script.for_compute_engine)

    def __init__(self, provider_config: Json, cluster_name: str) -> None:
        super().__init__(provider_config, cluster_name)
        self.api = Api(self.credentials())
        self._project, self._zone = provider_config["project_id"], provider_config["availability_zone"]
        self._instances = Instances(self.api, self._project, self._zone)
        # Each use of these is one atomic step, so there is no lock to hold during a call.
        self._listed: dict[str, Json] = {}
        self._deleting: set[str] = set()
        self._asked_for: set[str] = set()
        _raise_launch_limit()

    def credentials(self) -> Any:
        """Signs in. On a node, that is as its service account."""
        return google.auth.default(SCOPES)[0]

    def non_terminated_nodes(self, tag_filters: dict[str, str]) -> list[str]:
        """A new node is left out until it runs. Ray would take it for granted, and ignore a refusal that follows."""
        self._listed = listed = {each["name"]: each for each in self._instances.of_cluster(self.cluster_name)}
        return [
            name
            for name, instance in listed.items()
            if instance["status"] in (("RUNNING",) if name in self._asked_for else ALIVE)
            and tag_filters.items() <= instance["labels"].items()
        ]

    def billed(self) -> list[Billed]:
        return [
            Billed(each["name"], each["labels"].get("ray-user-node-type", "unknown"), self._zone, started_at(each))
            for each in self._instances.of_cluster(self.cluster_name)
            if each["status"] in ALIVE
        ]

    def is_running(self, node_id: str) -> bool:
        return self._instance(node_id).get("status") == "RUNNING"

    def is_terminated(self, node_id: str) -> bool:
        return self._instance(node_id).get("status") not in ALIVE

    def node_tags(self, node_id: str) -> dict[str, str]:
        return dict(self._instance(node_id).get("labels", {}))

    def internal_ip(self, node_id: str) -> str | None:
        return self._address(node_id, private_address)

    def external_ip(self, node_id: str) -> str | None:
        return self._address(node_id, public_address)

    def create_node(self, node_config: Json, tags: dict[str, str], count: int) -> dict[str, Json]:
        """Returns when all of the nodes run, or raises Compute Engine's reason. Those that did start are kept."""
        shared = self._with_full_paths(node_config | self.boot_script_for(node_config))
        template = shared.pop("sourceInstanceTemplate", None)
        shared["labels"] = {**shared.get("labels", {}), **tags, "ray-cluster-name": self.cluster_name}
        names = [f"{tags['ray-node-name']}-{uuid.uuid4().hex[:8]}-compute" for _ in range(count)]
        nodes = {name: shared | {"name": name} for name in names}
        self._asked_for.update(names)
        for_each(lambda instance: self._instances.create(instance, template), nodes.values())
        self._asked_for.difference_update(names)
        return nodes

    def set_node_tags(self, node_id: str, tags: dict[str, str]) -> None:
        self._instances.add_labels(node_id, tags)
        if instance := self._listed.get(node_id):
            instance["labels"] = instance["labels"] | tags

    def terminate_node(self, node_id: str) -> None:
        """Asks for the delete and leaves the waiting to a thread, as Ray starts no launch until this returns."""
        if node_id in self._deleting:
            return
        try:
            operation = self._instances.start_delete(node_id)
        except GcpError as error:
            if not error.passes:
                raise
            operation = None
        self._deleting.add(node_id)
        # Not a daemon: `ray down` and the head's shutdown end right after this.
        threading.Thread(target=self._finish_delete, args=(node_id, operation), daemon=False).start()

    def terminate_nodes(self, node_ids: list[str]) -> None:
        for_each(self.terminate_node, node_ids)

    def _finish_delete(self, name: str, started: Json | None) -> None:
        """Asks again after a failure, which can leave a stopped node that Ray never sees and whose disk bills."""
        first = iter([started])

        def delete() -> None:
            if operation := next(first, None) or self._instances.start_delete(name):
                self._instances.wait(operation)

        try:
            retried(delete, lambda error: isinstance(error, GcpError))
        except Exception as error:
            logger.warning("Could not delete %s: %s", name, error)
        finally:
            self._deleting.discard(name)

    def _instance(self, name: str) -> Json:
        """Returns the instance as it was last listed, or nothing if it is gone."""
        return self._listed.get(name) or self._instances.find(name) or {}

    def _address(self, name: str, address_of: Callable[[Json], str | None]) -> str | None:
        instance = self._listed.get(name)
        if not (instance and address_of(instance)):  # A new instance is listed before it has one.
            instance = self._instances.find(name)
        return address_of(instance) if instance else None

    def _with_full_paths(self, node_config: Json) -> Json:
        """Completes the paths of the machine type and the GPUs, which Ray's config may name by their last part."""

        def expand(holder: Json, key: str) -> None:
            if "/" not in holder[key]:
                holder[key] = f"projects/{self._project}/zones/{self._zone}/{key}s/{holder[key]}"

        instance = copy.deepcopy(node_config)
        expand(instance, "machineType")
        for gpu in instance.get("guestAccelerators", []):
            expand(gpu, "acceleratorType")
        return instance


def _raise_launch_limit() -> None:
    """Lets the autoscaler have AT_ONCE launches pending, not ten, as each is pending until its machine runs.

    Ray has read its variable by now, but makes its launch threads only once it has a provider.
    """
    from ray.autoscaler.v2.instance_manager import config, node_provider

    if "AUTOSCALER_MAX_CONCURRENT_LAUNCHES" not in os.environ:
        config.AUTOSCALER_MAX_CONCURRENT_LAUNCHES = AT_ONCE
        node_provider.NodeProviderAdapter.__init__.__defaults__ = (node_provider.AUTOSCALER_MAX_LAUNCH_BATCH, AT_ONCE)

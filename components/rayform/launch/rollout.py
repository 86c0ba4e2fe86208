"""Brings new software and files to a running cluster: first beside the old on every node, and then in its place."""

import contextlib
import time
from collections.abc import Callable

from rayform.core.changes import Change
from rayform.core.errors import LaunchError
from rayform.core.names import group_of
from rayform.launch.fleet import Fleet
from rayform.launch.head_client import HeadClient
from rayform.launch.process import say
from rayform.launch.request import LaunchRequest
from rayform.launch.sweep import sweep
from rayform.node.messages import ClusterStatus, UpdatedWorker, UpdateStep, WorkerUpdate
from rayform.render.node_commands import beside_a_container, script
from rayform.spec import HEAD


class Rollout:
    """The head has been prepared by `ray up`. It reaches the workers, as only it is sure to have a way to them."""

    def __init__(
        self, request: LaunchRequest, fleet: Fleet, client: HeadClient, change: Change, deadline: float
    ) -> None:
        self._request, self._fleet, self._client, self._change = request, fleet, client, change
        self._deadline, self._head_restarts = deadline, HEAD in change.restarted
        self._container_script = script("container.sh", folder=beside_a_container(request.cluster))
        self._workers: list[UpdatedWorker] = []
        self._not_joined: set[str] = set()

    def switch(self, status: ClusterStatus, last_check: Callable[[], None] | None) -> None:
        """Prepares the workers, and switches all nodes unless that or the check fails.

        The head goes last. Until it has switched, the autoscaler would take a worker back to the old software.
        """
        self._choose_workers(status)
        if self._workers:
            say(f"Bringing {len(self._workers)} worker(s) up to date")
        if last_check:
            self._on_workers("prepare")
            last_check()
            self._on_workers("switch")
        else:
            self._on_workers("prepare", "switch")
        if HEAD in self._change.new_containers:
            self._client.run_on_the_machine(f"{self._container_script} switch")
        else:
            self._client.switch_software(restarts=HEAD in self._change.restarted)

    def catch_up(self) -> set[str]:
        """Sees to the workers that were just starting Ray when the update began, and have joined with the old software.

        It comes after the new autoscaler's first round, which sets up all that had not joined by then. Returns the ids
        of those that had to be removed.
        """
        if not (late := self._not_joined) or self._head_restarts:
            return set()
        self._choose_workers(self._client.status())
        too_old = {worker.instance for worker in self._workers if worker.restarts} & late
        self._workers = [worker for worker in self._workers if worker.instance in late - too_old]
        if self._workers:
            self._on_workers("catch up")
        if too_old:
            try:
                self._client.retire_workers(too_old)
            finally:  # They would run work with the old software, and no later update would know of them.
                sweep(self._fleet, lambda node: node.id in too_old)
        return too_old

    def _choose_workers(self, status: ClusterStatus) -> None:
        """The autoscaler sets up the workers that have not joined yet."""
        running = {node.id: node for node in self._fleet.nodes() if node.running and not node.is_head}
        if status.ray_running:
            joined = {node.instance: node.id for node in status.nodes}
        else:
            joined, self._head_restarts = {id_: "" for id_, node in running.items() if node.was_set_up}, True
        types, self._not_joined = self._request.config["available_node_types"], running.keys() - joined.keys()
        self._workers = [
            UpdatedWorker(
                id=joined[node.id],
                instance=node.id,
                group=group,
                node_type=node.node_type,
                restarts=group in self._change.restarted,
                gets_new_container=group in self._change.new_containers,
                docker=self._request.config["docker"] | types[node.node_type].get("docker", {}),
            )
            for node in running.values()
            if node.id in joined
            and node.node_type in types
            and (group := group_of(node.node_type)) not in self._change.stale
        ]

    def discard(self) -> None:
        """Removes the containers that were set up for nothing. A venv stays for the next try to build on."""
        with contextlib.suppress(LaunchError):
            if HEAD in self._change.new_containers:
                self._client.run_on_the_machine(f"{self._container_script} discard")
            if any(worker.gets_new_container for worker in self._workers):
                self._on_workers("discard")

    def _on_workers(self, *steps: UpdateStep) -> None:
        types = {
            worker.node_type: self._request.config["available_node_types"][worker.node_type] for worker in self._workers
        }
        update = WorkerUpdate(
            steps=list(steps),
            workers=self._workers,
            head_restarts=self._head_restarts,
            initialization={name: each["initialization_commands"] for name, each in types.items()},
            setup={name: each["worker_setup_commands"] for name, each in types.items()},
            container_script=self._container_script,
        )
        self._client.update_workers(update, max(120, self._deadline - time.monotonic()))

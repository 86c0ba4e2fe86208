"""A cluster that Ray's launcher started."""

import contextlib
import shlex
import subprocess
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from rayform.client.cluster import Cluster, Head, Urls
from rayform.client.connection import Call, Connection, free_port
from rayform.client.health import Health, health_of
from rayform.client.places import BucketPlace, Place
from rayform.client.recent import KEPT_FOR
from rayform.client.state import SavedCluster
from rayform.core.errors import LaunchError
from rayform.core.names import group_of
from rayform.core.tools import missing
from rayform.launch.fleet import Fleet, Node, OpenFleet
from rayform.launch.head_client import RAY_LOGS, HeadClient, HeadError, HeadUnreachableError, NeverStartedError
from rayform.launch.head_tags import has_other_software
from rayform.launch.request import LaunchRequest
from rayform.launch.specs_job import HOW_TO_RERUN
from rayform.launch.ssh import SshFleet
from rayform.launch.workspace import Workspace
from rayform.node.messages import Fingerprint
from rayform.node.paths import ENVIRONMENT, SHELL_VARIABLE, USUAL_PORTS
from rayform.project import Project

_LAST_WORDS_SECONDS = 5


class VmConnection(Connection):
    def __init__(self, fleet: Fleet, node: Node) -> None:
        if absent := missing(fleet.tools()):
            raise LaunchError("\n".join(absent))
        self._fleet, self._node, self.name = fleet, node, "head" if node.is_head else node.id

    def call(self, script: str, terminal: bool = False) -> Call:
        # A node whose set-up failed early has no environment, and is worth a look.
        prelude = f"export {SHELL_VARIABLE}=1; [ ! -e {ENVIRONMENT} ] || . {ENVIRONMENT} || exit"
        return Call(*self._fleet.command(self._node, f"{prelude}; {script}", terminal))

    def run(self, script: str, terminal: bool = False) -> int:
        if terminal or not isinstance(self._fleet, SshFleet):
            return super().run(script, terminal)
        # After Ctrl-C, a shared connection would go on writing to the standard error that it was given.
        call = self.call(script)
        relay = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=sys.stderr)
        try:
            status = subprocess.call(call.words, env=call.environment, stderr=relay.stdin)
        except KeyboardInterrupt:
            relay.kill()
            raise
        with contextlib.suppress(subprocess.TimeoutExpired):  # A slow reader, or a proxy command that lingers.
            relay.communicate(timeout=_LAST_WORDS_SECONDS)
        return status

    def forwarding(self, options: list[str]) -> Call | None:
        if not isinstance(self._fleet, SshFleet):
            return None
        return Call(self._fleet.ssh(self._node, *options), self._fleet.ray_environment())

    @contextlib.contextmanager
    def brief_tunnel(self, port: int) -> Iterator[int]:
        shared, ours = self._fleet.shared(self._node) if isinstance(self._fleet, SshFleet) else None, free_port(0)
        forward = f"-L127.0.0.1:{ours}:127.0.0.1:{port}"
        if shared and shared.control("forward", forward):
            try:
                yield ours
            finally:
                shared.control("cancel", forward)
        else:
            with super().brief_tunnel(port) as ours:
                yield ours

    def ssh_settings(self) -> dict[str, str]:
        if not isinstance(self._fleet, SshFleet):
            home = self._fleet.command(self._node, "")[1]["HOME"]
            raise LaunchError(f"a local node needs no ssh: it is the folder {home} on this machine")
        settings = self._fleet.ssh_settings(self._node)
        if "ProxyCommand" in settings and (variables := self._fleet.identity_variables()):
            given = shlex.join(f"{name}={value}" for name, value in variables.items()).replace("%", "%%")
            settings["ProxyCommand"] = f"env {given} {settings['ProxyCommand']}"
        return settings


class VmCluster(Cluster):
    logs = RAY_LOGS
    main_log = "monitor.log"

    def __init__(self, saved: SavedCluster, open_fleet: OpenFleet) -> None:
        self._request = request = LaunchRequest.model_validate_json(saved.request)
        self._secrets, self._open_fleet, metadata = saved.secrets, open_fleet, request.metadata
        storage = metadata.software.recipe.shared.variables.get("RAYFORM_STORAGE") if metadata.software else None
        self.name, self.urls = request.cluster, Urls(storage, metadata.records_url, metadata.jobs_url)
        self.ends_when_idle = bool(metadata.shutdown.idle)

    @cached_property
    def _fleet(self) -> Fleet:
        Workspace(self.name).write_secrets(self._secrets)
        fleet = self._open_fleet(self._request, self._secrets)
        fleet.share_connections(KEPT_FOR)
        return fleet

    def up_to_date_head(self) -> str | None:
        head = self._fleet.head()
        return head.id if head and self._has_the_last_update(head) else None

    def _has_the_last_update(self, head: Node) -> bool:
        """The stack holds what the last update wanted, and the head's tags what it got."""
        metadata, running = self._request.metadata, Fingerprint.from_tags(head.tags)
        is_same = running and running.everything == metadata.fingerprint.everything
        return bool(is_same) and not has_other_software(head, metadata)

    def _head(self) -> Node:
        if node := self._fleet.head():
            return node
        job = self._request.outline.job
        raise self.no_head("running head", HOW_TO_RERUN if job and job.ends_the_cluster else "`pulumi up` starts one.")

    def head(self) -> Head:
        node, monitoring = self._head(), USUAL_PORTS if self._request.metadata.monitoring else {}
        ports = monitoring | {"dashboard": self._fleet.dashboard_port(node)}
        return Head(VmConnection(self._fleet, node), self._secrets.auth_token, ports)

    def worker(self, name: str) -> Connection:
        running = sorted((each for each in self._fleet.nodes() if each.running), key=lambda each: each.launched)
        for node in running:
            if name in (node.id, node.private_address, node.node_type, group_of(node.node_type)):
                return VmConnection(self._fleet, node)
        listed = ", ".join(f"{each.id} ({each.node_type})" for each in running[:20]) or "none"
        raise LaunchError(f"{self.name} has no running node or group named {name}. Its nodes are: {listed}.")

    def health(self) -> Health:
        node = self._head()
        VmConnection(self._fleet, node)  # It names any tool that is missing.
        self._fleet.share_connections(0)  # Traffic on a lasting connection counts as use, and a health check is none.
        client = HeadClient(self._fleet, node, patient=False)
        try:
            return health_of(client.status(work=True), self._fleet, self._request.config)
        except (HeadUnreachableError, NeverStartedError):
            self._head()  # It may just have ended.
            raise
        except HeadError as error:
            self._head()
            health = health_of(client.status(), self._fleet, self._request.config)
            health.problems.append(f"the running work cannot be listed: {error}")
            return health

    def place(self, url: str) -> Place:
        return BucketPlace(lambda: self._fleet.bucket(url))

    def outdated(self, project: Path) -> dict[str, str]:
        metadata = self._request.metadata
        compared = Project(project).compare(metadata.files, metadata.software)
        found = {path: "has changed since the last `pulumi up`" for path, is_same in compared.items() if not is_same}
        head = self._head() if compared else None
        if not head or not Fingerprint.from_tags(head.tags) or self._has_the_last_update(head):
            return found
        return dict.fromkeys(compared, "may not have been sent, as the last `pulumi up` did not finish") | found

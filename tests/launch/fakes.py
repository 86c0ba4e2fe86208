"""A fleet in memory, and a `ray` that only pretends."""

import json
import subprocess

from rayform.launch.fleet import Fleet, Node
from rayform.launch.request import LaunchRequest, Secrets
from tests.specs import LOCAL, config_of

SECRETS = Secrets(auth_token="token", ssh_private_key="key")


def request_of(source=LOCAL, fields=None, **changes):
    return LaunchRequest(target="local", config=config_of(source, **changes), **(fields or {}))


def node(id_, kind="worker", running=True, **tags):
    return Node(id_, {"ray-node-type": kind, "ray-user-node-type": kind, **tags}, running)


class FakeFleet(Fleet):
    poll_seconds = 0

    def __init__(self, *nodes):
        self.present = list(nodes)
        self.terminated = []
        self.status = None

    def nodes(self):
        return list(self.present)

    def terminate(self, nodes):
        self.terminated.append([each.id for each in nodes])
        self.present = [each for each in self.present if each not in nodes]

    def tag(self, nodes, tags):
        raise NotImplementedError

    def untag(self, nodes, keys):
        raise NotImplementedError

    def command(self, node, script, terminal=False):
        raise NotImplementedError

    def run(self, node, command, timeout, given=""):
        if self.status is None:
            return subprocess.CompletedProcess(command, 255, "", "connection refused")
        return subprocess.CompletedProcess(command, 0, "" if "applied.json" in command else json.dumps(self.status), "")

    def ray_environment(self):
        return {}

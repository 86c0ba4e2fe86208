"""The local target's twins of the command resources. Being dynamic, they need no plugin.

Pulumi's state names these provider classes, so they keep their module and their names.
"""

from secrets import token_hex
from typing import Any

import pulumi
from pulumi import dynamic

from rayform.launch.down import claim, down, revise
from rayform.launch.gate import gate
from rayform.launch.request import Request, Secrets
from rayform.launch.up import up

Properties = dict[str, Any]


def _inputs(properties: Properties) -> tuple[Request, Secrets]:
    secrets = Secrets(auth_token=properties.get("auth_token", ""), variables=properties.get("variables", {}))
    return Request.model_validate_json(properties["request"]), secrets


class _Provider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.DiffResult:
        changed = [key for key, value in _news.items() if key != "__provider" and _olds.get(key) != value]
        return dynamic.DiffResult(bool(changed), [key for key in changed if key == "home"], delete_before_replace=True)


class GateProvider(_Provider):
    def create(self, props: Properties) -> dynamic.CreateResult:
        return dynamic.CreateResult("gate", props)

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        gate(*_inputs(_news), previous=_inputs(_olds)[0])
        return dynamic.UpdateResult(_news)


class TeardownProvider(_Provider):
    def create(self, props: Properties) -> dynamic.CreateResult:
        state = props | {"auth_token": token_hex(32)}
        return dynamic.CreateResult("teardown", state | {"revision": claim(*_inputs(state))})

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        state = _news | {"auth_token": _olds["auth_token"]}
        return dynamic.UpdateResult(state | {"revision": revise(*_inputs(state))})

    def delete(self, _id: str, _props: Properties) -> None:
        down(*_inputs(_props))


class UpProvider(_Provider):
    def create(self, props: Properties) -> dynamic.CreateResult:
        return dynamic.CreateResult("up", props | {"head_address": up(*_inputs(props), props["launch_id"])})

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self.create(_news).outs)


class Gate(dynamic.Resource, module="rayform", name="LocalGate"):
    pass


class Teardown(dynamic.Resource, module="rayform", name="LocalTeardown"):
    auth_token: pulumi.Output[str]
    revision: pulumi.Output[str]


class Up(dynamic.Resource, module="rayform", name="LocalUp"):
    head_address: pulumi.Output[str]

"""The steps gate, teardown and up as dynamic resources, so that the local target needs no plugin.

Pulumi's state names these provider classes, so they keep their module and their names.
"""

from secrets import token_hex
from typing import Any

import pulumi
from pulumi import dynamic

from rayform.launch.gate import check_before_update
from rayform.launch.request import LaunchRequest, Secrets
from rayform.launch.teardown import new_revision, reserve_name, tear_down
from rayform.launch.up import up
from rayform.local.fleet import LocalFleet, open_fleet

Properties = dict[str, Any]


def _inputs(properties: Properties) -> tuple[LaunchRequest, Secrets]:
    secrets = Secrets(auth_token=properties.get("auth_token", ""), variables=properties.get("variables", {}))
    return LaunchRequest.model_validate_json(properties["request"]), secrets


class _Provider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.DiffResult:
        changed = [key for key, value in _news.items() if key != "__provider" and _olds.get(key) != value]
        return dynamic.DiffResult(bool(changed), [key for key in changed if key == "home"], delete_before_replace=True)


class GateProvider(_Provider):
    def create(self, props: Properties) -> dynamic.CreateResult:
        return dynamic.CreateResult("gate", props)

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        memory = check_before_update(*_inputs(_news), _olds.get("memory") or _olds["request"], open_fleet)
        return dynamic.UpdateResult(_news | {"memory": memory})


class LastAppliedProvider(_Provider):
    def create(self, props: Properties) -> dynamic.CreateResult:
        return dynamic.CreateResult("last-applied", props)

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(_news)


class TeardownProvider(_Provider):
    def create(self, props: Properties) -> dynamic.CreateResult:
        state = props | {"auth_token": token_hex(32)}
        request, secrets = _inputs(state)
        return dynamic.CreateResult(
            "teardown", state | {"revision": reserve_name(request, secrets, LocalFleet(request.cluster))}
        )

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        state = _news | {"auth_token": _olds["auth_token"]}
        return dynamic.UpdateResult(state | {"revision": new_revision(*_inputs(state))})

    def delete(self, _id: str, _props: Properties) -> None:
        tear_down(_props["request"], Secrets(auth_token=""), open_fleet)


class UpProvider(_Provider):
    def create(self, props: Properties) -> dynamic.CreateResult:
        return dynamic.CreateResult("up", self._up(props, last_output=""))

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self._up(_news, _olds["head_address"]))

    @staticmethod
    def _up(props: Properties, last_output: str) -> Properties:
        request, secrets = _inputs(props)
        return props | {
            "head_address": up(request, secrets, LocalFleet(request.cluster), props["launch_id"], last_output)
        }


class Gate(dynamic.Resource, module="rayform", name="LocalGate"):
    pass


class LastApplied(dynamic.Resource, module="rayform", name="LocalLastApplied"):
    stdin: pulumi.Output[str | None]


class Teardown(dynamic.Resource, module="rayform", name="LocalTeardown"):
    auth_token: pulumi.Output[str]
    revision: pulumi.Output[str]


class Up(dynamic.Resource, module="rayform", name="LocalUp"):
    head_address: pulumi.Output[str]

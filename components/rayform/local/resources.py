"""The local target's twins of the two command resources. Being dynamic, they need no plugin.

Pulumi's state names these provider classes, so they keep their module and their names.
"""

from secrets import token_hex
from typing import Any

import pulumi
from pulumi import dynamic

from rayform.launch.down import claim, down, revise
from rayform.launch.request import Request, Secrets
from rayform.launch.up import up

Properties = dict[str, Any]


def _inputs(properties: Properties) -> tuple[Request, Secrets]:
    secrets = Secrets(auth_token=properties["auth_token"], variables=properties["variables"])
    return Request.model_validate_json(properties["request"]), secrets


class TeardownProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def create(self, props: Properties) -> dynamic.CreateResult:
        state = props | {"auth_token": token_hex(32)}
        return dynamic.CreateResult(props["cluster"], state | {"revision": claim(*_inputs(state))})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.DiffResult:
        replaces = ["cluster"] if _olds["cluster"] != _news["cluster"] else []
        changed = any(_olds[key] != _news[key] for key in ("request", "variables"))
        return dynamic.DiffResult(changed, replaces, delete_before_replace=True)

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        state = _news | {"auth_token": _olds["auth_token"]}
        return dynamic.UpdateResult(state | {"revision": revise(*_inputs(state))})

    def delete(self, _id: str, _props: Properties) -> None:
        down(*_inputs(_props))


class UpProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def create(self, props: Properties) -> dynamic.CreateResult:
        return dynamic.CreateResult("up", props | {"head_address": up(*_inputs(props))})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.DiffResult:
        return dynamic.DiffResult(_olds["revision"] != _news["revision"])

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self.create(_news).outs)


class Teardown(dynamic.Resource, module="rayform", name="LocalTeardown"):
    auth_token: pulumi.Output[str]
    revision: pulumi.Output[str]
    variables: pulumi.Output[dict[str, str]]

    def __init__(self, name: str, cluster: str, request: str, variables: Any, opts: pulumi.ResourceOptions) -> None:
        properties = {
            "cluster": cluster,
            "request": request,
            "variables": variables,
            "auth_token": None,
            "revision": None,
        }
        super().__init__(TeardownProvider(), name, properties, _with_secrets(opts))


class Up(dynamic.Resource, module="rayform", name="LocalUp"):
    head_address: pulumi.Output[str]

    def __init__(self, name: str, request: str, teardown: Teardown, opts: pulumi.ResourceOptions) -> None:
        properties = {
            "request": request,
            "auth_token": teardown.auth_token,
            "variables": teardown.variables,
            "revision": teardown.revision,
            "head_address": None,
        }
        super().__init__(UpProvider(), name, properties, _with_secrets(opts))


def _with_secrets(opts: pulumi.ResourceOptions) -> pulumi.ResourceOptions:
    return pulumi.ResourceOptions.merge(
        opts, pulumi.ResourceOptions(additional_secret_outputs=["auth_token", "variables"])
    )

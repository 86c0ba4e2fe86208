"""The Pulumi resource for `storage: true`.

A cloud's own bucket resource can neither keep a bucket only if it holds data nor find it again. Unlike a command's,
a dynamic resource's message is still on the screen when `pulumi destroy` has ended.

Pulumi's state names the provider class, so it keeps its module and its name.
"""

from typing import Any

import pulumi
from pulumi import dynamic

from rayform.launch.progress import say
from rayform.storage import StorageRequest, Store
from rayform.targets import open_store

Properties = dict[str, Any]


def _request(properties: Properties) -> StorageRequest:
    return StorageRequest.model_validate_json(properties["request"])


def _store(properties: Properties) -> Store:
    return open_store(_request(properties), properties.get("credentials") or {})


class StorageProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.DiffResult:
        changed = [key for key in ("request", "credentials", "identity") if _olds.get(key) != _news.get(key)]
        # The old one goes first: with the same name, removing it afterwards would remove the new one.
        return dynamic.DiffResult(bool(changed), [key for key in changed if key == "identity"], None, True)

    def create(self, props: Properties) -> dynamic.CreateResult:
        url = _store(props).ensure()
        return dynamic.CreateResult(url, props | {"url": url})

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self.create(_news).outs)

    def read(self, id_: str, props: Properties) -> dynamic.ReadResult:
        return dynamic.ReadResult(id_, props) if _store(props).exists() else dynamic.ReadResult("", {})

    def delete(self, _id: str, _props: Properties) -> None:
        if not _store(_props).remove_if_empty():
            say(f"rayform: kept {_props['url']}, because it holds data. `pulumi up` with this spec uses it again.")


class Storage(dynamic.Resource, module="rayform", name="Storage"):
    url: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        request: pulumi.Input[StorageRequest],
        credentials: pulumi.Input[dict[str, Any]],
        opts: pulumi.ResourceOptions,
    ) -> None:
        """`credentials` are the settings of the cloud's Pulumi provider."""
        known = pulumi.Output.from_input(request)
        inputs = {
            "request": known.apply(lambda each: each.model_dump_json()),
            "identity": known.apply(lambda each: each.model_dump_json(exclude={"tags"})),
            "credentials": pulumi.Output.secret(credentials),
            "url": None,
        }
        hidden = pulumi.ResourceOptions(additional_secret_outputs=["credentials"])
        super().__init__(StorageProvider(), name, inputs, pulumi.ResourceOptions.merge(opts, hidden))

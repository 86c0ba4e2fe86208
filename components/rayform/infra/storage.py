"""The Pulumi resources for `storage: true`, and for the bucket in which a head leaves its records.

A cloud's own bucket resource can neither keep a bucket only if it holds data nor find it again. Unlike a command's,
a dynamic resource's message is still on the screen when `pulumi destroy` has ended.

Pulumi's state names the provider classes, so they keep their module and their names.
"""

from typing import Any

import pulumi
from pulumi import dynamic

from rayform.launch.process import say
from rayform.launch.request import ProviderSettings
from rayform.launch.storage import BucketStore, StorageRequest, Store

Properties = dict[str, Any]
_USED_AGAIN = "`pulumi up` with this spec uses it again."


class StorageProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def __init__(self, store: type[Store]) -> None:
        self._store = store

    def _open(self, properties: Properties) -> Store:
        return self._store(
            StorageRequest.model_validate_json(properties["request"]), properties.get("credentials") or {}
        )

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.DiffResult:
        changed = [key for key in ("request", "credentials", "identity") if _olds.get(key) != _news.get(key)]
        # The old one goes first: with the same name, removing it afterwards would remove the new one.
        return dynamic.DiffResult(bool(changed), [key for key in changed if key == "identity"], None, True)

    def create(self, props: Properties) -> dynamic.CreateResult:
        url = self._open(props).ensure()
        return dynamic.CreateResult(url, props | {"url": url})

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self.create(_news).outs)

    def read(self, id_: str, props: Properties) -> dynamic.ReadResult:
        return dynamic.ReadResult(id_, props) if self._open(props).exists() else dynamic.ReadResult("", {})

    def delete(self, _id: str, _props: Properties) -> None:
        if not (store := self._open(_props)).remove_if_empty():
            price = f" That costs about ${store.GB_MONTH} a month for each GB." * bool(store.GB_MONTH)
            say(f"rayform: kept {_props['url']}, because it holds data.{price} {_USED_AGAIN}")


class RecordsProvider(StorageProvider):
    def delete(self, _id: str, _props: Properties) -> None:
        store = self._open(_props)
        if isinstance(store, BucketStore) and store.exists():
            store.empty()
        super().delete(_id, _props)


class Storage(dynamic.Resource, module="rayform", name="Storage"):
    url: pulumi.Output[str]
    _PROVIDER = StorageProvider

    def __init__(
        self,
        name: str,
        store: type[Store],
        request: pulumi.Input[StorageRequest],
        credentials: pulumi.Input[ProviderSettings],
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
        super().__init__(self._PROVIDER(store), name, inputs, pulumi.ResourceOptions.merge(opts, hidden))


class Records(Storage, module="rayform", name="Records"):
    """Unlike the storage, it goes at destroy with all that it holds."""

    _PROVIDER = RecordsProvider

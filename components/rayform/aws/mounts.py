"""The Pulumi resource that opens a file system to a cluster.

The AWS provider's own resources can neither find a kept file system again, nor say at destroy what they have kept.
Pulumi's state names the provider class, so it keeps its module and its name.
"""

import contextlib

import pulumi
from pulumi import dynamic

from rayform.aws.file_systems import FileSystem, FileSystemRequest
from rayform.core.errors import LaunchError
from rayform.infra.storage import Properties
from rayform.launch.process import say
from rayform.launch.request import ProviderSettings


class AttachmentProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.DiffResult:
        changed = [key for key in ("request", "credentials", "identity") if _olds.get(key) != _news.get(key)]
        # The old one goes first, as a file system can be in only one VPC.
        return dynamic.DiffResult(bool(changed), [key for key in changed if key == "identity"], None, True)

    def create(self, props: Properties) -> dynamic.CreateResult:
        file_system = _open(props)
        try:
            address = file_system.attach()
        except LaunchError:
            # Pulumi never deletes what it failed to create, and a mount target would keep the network from going.
            with contextlib.suppress(LaunchError):
                say(file_system.detach())
            raise
        return dynamic.CreateResult(address, props | {"address": address})

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        file_system = _open(_news)
        file_system.leave_other_subnets()
        return dynamic.UpdateResult(_news | {"address": file_system.attach()})

    def delete(self, _id: str, _props: Properties) -> None:
        if kept := _open(_props).detach():
            say(kept)


def _open(properties: Properties) -> FileSystem:
    return FileSystem(FileSystemRequest.model_validate_json(properties["request"]), properties.get("credentials") or {})


class Attachment(dynamic.Resource, module="rayform", name="Attachment"):
    address: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        request: pulumi.Output[FileSystemRequest],
        credentials: pulumi.Input[ProviderSettings],
        opts: pulumi.ResourceOptions,
    ) -> None:
        inputs = {
            "request": request.apply(lambda each: each.model_dump_json()),
            "identity": request.apply(lambda each: each.model_dump_json(exclude={"tags", "subnets"})),
            "credentials": pulumi.Output.secret(credentials),
            "address": None,
        }
        hidden = pulumi.ResourceOptions(additional_secret_outputs=["credentials"])
        super().__init__(AttachmentProvider(), name, inputs, opts.merge(hidden))

"""The resources of a local cluster."""

import pulumi

from rayform.infra.context import Context, Deployment
from rayform.infra.storage import Storage
from rayform.launch.drift import check_drift
from rayform.launch.request import Request, Secrets
from rayform.launch.storage import StorageRequest
from rayform.local import config
from rayform.local.fleet import open_fleet
from rayform.local.resources import Gate, GateProvider, Teardown, TeardownProvider, Up, UpProvider
from rayform.local.storage import FolderStore
from rayform.render.yaml_text import config_to_yaml


def deploy(context: Context) -> Deployment:
    def after(*earlier: pulumi.Resource) -> pulumi.ResourceOptions:
        return context.options(earlier).merge(
            pulumi.ResourceOptions(additional_secret_outputs=["auth_token", "variables"])
        )

    fingerprint = context.fingerprint()
    rendered = fingerprint.apply(lambda known: context.config(config.example(context.spec, context.cluster), known))
    request = rendered.apply(lambda known: context.request(known, place={}))
    shared = {"request": request, "variables": dict(context.node_secrets)}

    gate = Gate(GateProvider(), f"{context.name}-gate", {"request": request}, context.options())
    needs: list[pulumi.Resource] = [gate]
    storage_url: pulumi.Input[str] | None = config.storage_path(context.spec, context.cluster)
    if context.spec.storage is True:
        wanted = StorageRequest(name=str(storage_url))
        storage = Storage(f"{context.name}-storage", FolderStore, wanted, {}, context.options(depends_on=[gate]))
        needs, storage_url = [gate, storage], storage.url
    ids = {"storage_url": storage_url}
    inputs = shared | {"home": [context.cluster, fingerprint.home], "auth_token": None, "revision": None}
    teardown = Teardown(TeardownProvider(), f"{context.name}-teardown", inputs, after(*needs))
    head_address = None
    if context.spec.launch:
        report = request.apply(
            lambda known: check_drift(Request.model_validate_json(known), Secrets(auth_token=""), open_fleet)
        )
        inputs = shared | {"auth_token": teardown.auth_token, "revision": teardown.revision}
        inputs |= {"launch_id": report.apply(context.announce), "head_address": None}
        head_address = Up(UpProvider(), f"{context.name}-up", inputs, after(teardown)).head_address
    return Deployment(rendered.apply(config_to_yaml), head_address, pulumi.Output.secret(teardown.auth_token), ids=ids)

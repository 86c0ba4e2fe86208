"""The resources of a local cluster."""

from collections.abc import Iterable

import pulumi

from rayform.deployment import Context, Deployment
from rayform.launch.look import look
from rayform.launch.request import Request, Secrets
from rayform.local import config
from rayform.local.resources import Gate, GateProvider, Teardown, TeardownProvider, Up, UpProvider
from rayform.render.yaml_text import config_to_yaml
from rayform.spec import ClusterSpec, Problem
from rayform.storage import StorageRequest
from rayform.storage_resource import Storage


def check(spec: ClusterSpec, parent: pulumi.Resource) -> Iterable[Problem]:
    return config.check(spec)


def deploy(context: Context) -> Deployment:
    def after(*earlier: pulumi.Resource) -> pulumi.ResourceOptions:
        return context.options(depends_on=list(earlier), additional_secret_outputs=["auth_token", "variables"])

    fingerprint = context.fingerprint()
    rendered = fingerprint.apply(lambda known: context.config(config.example(context.spec, context.cluster), known))
    request = rendered.apply(lambda known: context.request(known, place={}))
    shared = {"request": request, "variables": dict(context.node_secrets)}

    gate = Gate(GateProvider(), f"{context.name}-gate", {"request": request}, context.options())
    needs: list[pulumi.Resource] = [gate]
    storage_url: pulumi.Input[str] | None = config.storage_path(context.spec, context.cluster)
    if context.spec.storage is True:
        wanted = StorageRequest(target="local", name=str(storage_url))
        storage = Storage(f"{context.name}-storage", wanted, {}, context.options(depends_on=[gate]))
        needs, storage_url = [gate, storage], storage.url
    ids = {"storage_url": storage_url}
    inputs = shared | {"home": [context.cluster, fingerprint.home], "auth_token": None, "revision": None}
    teardown = Teardown(TeardownProvider(), f"{context.name}-teardown", inputs, after(*needs))
    head_address = None
    if context.spec.launch:
        sighting = request.apply(lambda known: look(Request.model_validate_json(known), Secrets(auth_token="")))
        inputs = shared | {"auth_token": teardown.auth_token, "revision": teardown.revision}
        inputs |= {"launch_id": sighting.apply(context.announce), "head_address": None}
        head_address = Up(UpProvider(), f"{context.name}-up", inputs, after(teardown)).head_address
    return Deployment(rendered.apply(config_to_yaml), head_address, pulumi.Output.secret(teardown.auth_token), ids=ids)

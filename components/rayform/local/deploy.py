"""The resources of a local cluster."""

import pulumi

from rayform.infra.component import first_line
from rayform.infra.context import Context, Deployment
from rayform.infra.last_applied import name_causes
from rayform.infra.storage import Storage
from rayform.launch.drift import DriftReport, check_drift
from rayform.launch.request import Request, Secrets
from rayform.launch.storage import StorageRequest
from rayform.local import config
from rayform.local.fleet import open_fleet
from rayform.local.resources import (
    Gate,
    GateProvider,
    LastApplied,
    LastAppliedProvider,
    Teardown,
    TeardownProvider,
    Up,
    UpProvider,
)
from rayform.local.storage import FolderStore
from rayform.render.proof import proof
from rayform.render.yaml_text import config_as_output


def deploy(context: Context) -> Deployment:
    def after(*earlier: pulumi.Resource) -> pulumi.ResourceOptions:
        return context.options(earlier).merge(
            pulumi.ResourceOptions(additional_secret_outputs=["auth_token", "variables"])
        )

    fingerprint, target = context.fingerprint(), config.example(context.spec, context.cluster)
    # The version of Ray is fixed here, so the config does not depend on the report.
    rendered = fingerprint.apply(lambda known: context.config(target, known, DriftReport()))
    request = rendered.apply(lambda known: context.request(known, place={}))
    shared = {"request": request, "variables": dict(context.node_secrets)}

    def drift(known: str) -> DriftReport:
        wanted = Request.model_validate_json(known)
        return context.announce(check_drift(wanted, Secrets(auth_token=""), open_fleet, pulumi.runtime.is_dry_run()))

    def store(text: pulumi.Output[str], options: pulumi.ResourceOptions) -> pulumi.Output[str | None]:
        return LastApplied(LastAppliedProvider(), f"{context.name}-last-applied", {"stdin": text}, options).stdin

    report = request.apply(drift)
    # With the launch id, the gate also runs when an update that failed is tried again.
    to_prove = proof(context.spec, target, context.contents, quotas={})
    with_proof = rendered.apply(lambda known: context.request(known, {}, to_prove))
    inputs: dict[str, object] = shared | {"request": with_proof, "launch_id": report.launch_id}
    gate = Gate(GateProvider(), f"{context.name}-gate", inputs, after())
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
        inputs = shared | {"auth_token": teardown.auth_token, "revision": teardown.revision}
        inputs |= {"launch_id": report.launch_id, "head_address": None}
        up = Up(UpProvider(), f"{context.name}-up", inputs, after(teardown))
        name_causes(context, report, (context.cluster, fingerprint.home), up, store)
        head_address = up.head_address.apply(first_line)
    return Deployment(
        rendered.apply(config_as_output), head_address, pulumi.Output.secret(teardown.auth_token), ids=ids
    )

"""The command resources through which Pulumi runs the launcher on a cloud: gate, teardown and up."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pulumi
from pydantic.alias_generators import to_camel

from rayform.core.names import digest, records_bucket
from rayform.core.plan import Proof, RayConfig, TargetConfig
from rayform.core.tools import missing
from rayform.infra.command import Steps
from rayform.infra.component import first_line, known_or_empty
from rayform.infra.context import Context, Deployment, Ids
from rayform.infra.last_applied import name_causes
from rayform.infra.secrets import ClusterSecrets
from rayform.infra.storage import Records, Storage
from rayform.launch.request import LAUNCH_VARIABLE, SECRETS_VARIABLE, ProviderSettings, Secrets
from rayform.launch.storage import BucketStore, StorageRequest
from rayform.render.proof import proof
from rayform.render.yaml_text import config_as_output


class Lifecycle:
    """Made before the cloud's resources, which wait for `gate`; `deploy` is called after them."""

    def __init__(
        self,
        context: Context,
        place: dict[str, pulumi.Input[str]],
        auth: RayConfig,
        credentials: pulumi.Input[ProviderSettings],
        nodes: TargetConfig,
        quotas: Mapping[str, int],
        records_url: pulumi.Input[str | None],
    ) -> None:
        """`nodes` and `quotas` are what the new nodes need. `nodes` has no ids, as no resource exists yet."""
        self._context, self._place, self.credentials = context, place, credentials
        self._steps = Steps(context, "rayform.launch")
        self._fingerprint = context.fingerprint()
        self.secrets = ClusterSecrets(f"{context.name}-secrets", context.options())
        self._environment = _environment(
            auth_token=self.secrets.auth_token,
            ssh_private_key=self.secrets.ssh_private_key,
            credentials=credentials,
            variables=dict(context.node_secrets),
        )

        def early_request(to_prove: Proof | None = None) -> pulumi.Output[str]:
            def request(known: list[Any]) -> str:
                fingerprint, where, records = known
                config = context.early_config(auth, replace(nodes, records_url=records), fingerprint)
                return context.request(config, where, to_prove)

            return pulumi.Output.all(self._fingerprint, place, records_url).apply(request)

        key = known_or_empty(self.secrets.ssh_private_key)
        self._drift = self._steps.check_drift(
            early_request(), _environment(auth_token="", ssh_private_key=key, credentials=credentials)
        )
        self.reservations = self._drift.apply(lambda report: report.reservations)
        # With the launch id, the gate also runs when an update that failed is tried again.
        self._environment_of_launch = self._environment | {LAUNCH_VARIABLE: self._drift.launch_id}
        self.gate = self._steps.command(
            "gate",
            context.options(),
            create="gate",
            stdin=early_request(proof(context.spec, nodes, context.contents, quotas)),
            environment=self._environment_of_launch,
            gets_last_output=True,
        )

    def buckets(
        self,
        store: type[BucketStore],
        request: pulumi.Input[StorageRequest],
        with_records: bool,
        after: Sequence[pulumi.Resource] = (),
    ) -> list[Storage]:
        """The buckets for `storage: true` and for the records. List them in `needs`, so that the nodes go first."""
        name, options = self._context.name, self._context.options(depends_on=[self.gate, *after])
        made = []
        if self._context.spec.storage is True:
            made.append(Storage(f"{name}-storage", store, request, self.credentials, options))
        if with_records:
            beside = pulumi.Output.from_input(request).apply(
                lambda known: known.model_copy(update={"name": records_bucket(known.name)})
            )
            made.append(Records(f"{name}-records", store, beside, self.credentials, options))
        return made

    def deploy(
        self,
        target: pulumi.Output[TargetConfig],
        network: pulumi.Input[str],
        needs: Sequence[pulumi.Resource],
        tools: Mapping[str, str],
        ids: Ids,
    ) -> Deployment:
        """Makes the resources `teardown` and `up`.

        Pulumi keeps no state for a failed create, and so would never run its delete. Teardown therefore belongs to a
        resource of its own, made before `ray up` starts.
        """
        context, secrets = self._context, self.secrets
        config = pulumi.Output.all(target, self._fingerprint, self._drift).apply(lambda known: context.config(*known))
        request = pulumi.Output.all(config, self._place).apply(lambda known: context.request(*known))
        # Running nodes can take neither a new key nor a new token.
        keys = pulumi.Output.unsecret(pulumi.Output.all(secrets.ssh_public_key, secrets.auth_token).apply(digest))
        teardown = self._steps.command(
            "teardown",
            pulumi.ResourceOptions(depends_on=[self.gate, *needs], delete_before_replace=True),
            environment=self._environment,
            create="claim",
            update="revise",
            delete="down",
            stdin=request,
            triggers=[context.cluster, self._fingerprint.home, self._place, network, keys],
        )
        head_address = None
        if context.spec.launch:
            # Only a warning here: a machine that previews need not be one that deploys.
            for problem in missing(tools):
                pulumi.log.warn(problem, context.parent)
            environment = self._environment_of_launch | {"RAYFORM_REVISION": teardown.stdout}
            up = self._steps.command(
                "up",
                context.options([teardown]),
                environment=environment,
                create="up",
                stdin=request,
                gets_last_output=context.spec.job is not None,
            )
            name_causes(context, self._drift, (context.cluster, self._fingerprint.home), up, self._steps.store)
            head_address = up.stdout.apply(first_line)
        if context.spec.storage:
            ids = {**ids, "storage_url": target.apply(lambda known: known.storage_url)}
        return Deployment(
            config.apply(config_as_output), head_address, secrets.auth_token, secrets.ssh_private_key, ids
        )


def provider_settings(resource: pulumi.Resource, package: str, names: Iterable[str]) -> pulumi.Input[ProviderSettings]:
    """Reads these settings of the provider that `resource` uses: an explicit one, or the stack's default."""
    camel = {name: to_camel(name) for name in names}
    if provider := resource.get_provider(f"{package}::"):
        # The provider object exposes only its text settings; the engine knows all of them.
        found = pulumi.runtime.invoke_output("pulumi:pulumi:getResource", {"urn": provider.urn})
        return found.apply(lambda it: {name: it["state"][key] for name, key in camel.items() if it["state"].get(key)})
    config = pulumi.Config(package)
    return pulumi.Output.all(
        **{name: value for name, key in camel.items() if (value := config.get_secret(key)) is not None}
    ).apply(dict)


def _environment(**secrets: Any) -> dict[str, pulumi.Input[str]]:
    return {SECRETS_VARIABLE: pulumi.Output.secret(secrets).apply(lambda known: Secrets(**known).model_dump_json())}

"""The command resources through which Pulumi runs the launcher on a cloud: gate, teardown and up."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import pulumi
from pulumi_command.local import Command, Logging, run_output

from rayform.cluster_secrets import ClusterSecrets
from rayform.deployment import Context, Deployment
from rayform.launch.fleet import missing
from rayform.launch.look import Sighting
from rayform.launch.request import LAUNCH_VARIABLE, SECRETS_VARIABLE, Secrets
from rayform.render.model import TargetConfig
from rayform.render.names import digest
from rayform.render.yaml_text import config_to_yaml


class Launcher:
    """Made before the cloud's resources, which wait for `gate`; `deploy` is called after them."""

    def __init__(
        self,
        context: Context,
        place: dict[str, pulumi.Input[str]],
        auth: Mapping[str, Any],
        credentials: pulumi.Input[dict[str, Any]],
    ) -> None:
        self._context, self._place, self._credentials = context, place, credentials
        self._fingerprint = context.fingerprint()
        self.secrets = ClusterSecrets(f"{context.name}-secrets", context.options())
        self._environment = _environment(
            auth_token=self.secrets.auth_token,
            ssh_private_key=self.secrets.ssh_private_key,
            credentials=credentials,
            variables=dict(context.node_secrets),
        )
        self._outline = pulumi.Output.all(self._fingerprint, place).apply(
            lambda known: context.request(context.outline(auth, known[0]), known[1])
        )
        self.gate = self._command("gate", create=_step("gate"), stdin=self._outline, add_previous_output_in_env=True)

    def _command(self, name: str, options: dict[str, Any] | None = None, **inputs: Any) -> Command:
        # By default the last run's output goes into the environment, where too much of it makes destroy fail.
        inputs = {"environment": self._environment, "add_previous_output_in_env": False, "logging": "stderr", **inputs}
        opts = self._context.options(additional_secret_outputs=["environment"], **(options or {}))
        return Command(f"{self._context.name}-{name}", **inputs, opts=opts)

    def deploy(
        self,
        target: pulumi.Output[TargetConfig],
        network: pulumi.Input[str],
        needs: Sequence[pulumi.Resource],
        tools: Mapping[str, str],
        ids: dict[str, Any],
    ) -> Deployment:
        """Pulumi keeps no state for a failed create and so would never run its delete.

        Teardown therefore belongs to a resource of its own, made before `ray up` starts.
        """
        context, secrets = self._context, self.secrets
        config = pulumi.Output.all(target, self._fingerprint).apply(lambda known: context.config(*known))
        request = pulumi.Output.all(config, self._place).apply(lambda known: context.request(*known))
        # Running nodes can take neither a new key nor a new token.
        keys = pulumi.Output.unsecret(pulumi.Output.all(secrets.ssh_public_key, secrets.auth_token).apply(digest))
        teardown = self._command(
            "teardown",
            {"depends_on": [self.gate, *needs], "delete_before_replace": True},
            create=_step("claim"),
            update=_step("revise"),
            delete=_step("down"),
            stdin=request,
            triggers=[context.cluster, self._fingerprint.home, self._place, network, keys],
        )
        head_address = None
        if context.spec.launch:
            # Only a warning here: a machine that previews need not be one that deploys.
            for problem in missing(tools):
                pulumi.log.warn(problem, context.parent)
            environment = self._environment | {"RAYFORM_REVISION": teardown.stdout, LAUNCH_VARIABLE: self._look()}
            up = self._command(
                "up", {"depends_on": [teardown]}, create=_step("up"), stdin=request, environment=environment
            )
            head_address = up.stdout
        return Deployment(config.apply(config_to_yaml), head_address, secrets.auth_token, secrets.ssh_private_key, ids)

    def _look(self) -> pulumi.Output[str]:
        """A command resource never refreshes, but this function runs in every preview and update."""
        result = run_output(
            command=_step("look"),
            stdin=self._outline,
            environment=pulumi.Output.all(**_environment(auth_token="", credentials=self._credentials)),
            logging=Logging.NONE,
            opts=pulumi.InvokeOptions(parent=self._context.parent),
        )
        # It is empty under Pulumi's mocks.
        sighting = result.stdout.apply(lambda text: Sighting.model_validate_json(text or '{"launch_id": ""}'))
        return pulumi.Output.unsecret(sighting.apply(self._context.announce))


def provider_settings(resource: pulumi.Resource, package: str, names: Sequence[str]) -> pulumi.Input[dict[str, Any]]:
    """These settings of the provider that `resource` uses: an explicit one, or the stack's default."""
    camel = {name: name.split("_")[0] + "".join(name.title().split("_")[1:]) for name in names}
    if provider := resource.get_provider(f"{package}::"):
        # The provider object exposes only its text settings; the engine knows all of them.
        found = pulumi.runtime.invoke_output("pulumi:pulumi:getResource", {"urn": provider.urn})
        return found.apply(lambda it: {name: it["state"][key] for name, key in camel.items() if it["state"].get(key)})
    config = pulumi.Config(package)
    return {name: value for name, key in camel.items() if (value := config.get_secret(key)) is not None}


def _environment(**secrets: Any) -> dict[str, pulumi.Input[str]]:
    script = (files("rayform.launch") / "find-python.sh").read_text()
    return {
        "RAYFORM_FIND_PYTHON": "".join(line for line in script.splitlines(keepends=True) if not line.startswith("#")),
        SECRETS_VARIABLE: pulumi.Output.secret(secrets).apply(lambda known: Secrets(**known).model_dump_json()),
    }


def _step(name: str) -> str:
    # exec, because Pulumi's cancel reaches only its direct child.
    return f'eval "$RAYFORM_FIND_PYTHON"; exec "$python" -P -m rayform.launch {name}'

"""The two command resources through which Pulumi runs the launcher on a cloud."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import pulumi
from pulumi_command.local import Command

from rayform.cluster_secrets import ClusterSecrets
from rayform.deployment import Context, Deployment, launch_request
from rayform.launch.fleet import missing
from rayform.launch.request import SECRETS_VARIABLE, Secrets
from rayform.render.config import launcher_ray_version, ray_config
from rayform.render.model import TargetConfig
from rayform.render.names import cluster_name
from rayform.render.yaml_text import config_to_yaml
from rayform.spec import ClusterSpec


def deploy_with_commands(
    spec: ClusterSpec,
    context: Context,
    *,
    target: pulumi.Output[TargetConfig],
    place: dict[str, pulumi.Input[str]],
    secrets: ClusterSecrets,
    credentials: pulumi.Input[dict[str, Any]],
    network: Sequence[pulumi.Input[Any]],
    needs: Sequence[pulumi.Resource],
    tools: Mapping[str, str],
    ids: dict[str, Any],
) -> Deployment:
    """A change of name, `place` or `network` removes the old cluster before the new one is made.

    Pulumi keeps no state for a failed create and so would never run its delete. Teardown therefore
    belongs to a resource of its own, made before `ray up` starts.
    """
    cluster = cluster_name(spec.name, *context.identity)
    config = target.apply(lambda known: ray_config(spec, cluster, known, context.contents, launcher_ray_version()))
    stored = {
        "auth_token": secrets.auth_token,
        "ssh_private_key": secrets.ssh_private_key,
        "credentials": credentials,
        "variables": dict(context.node_secrets),
    }
    environment: dict[str, pulumi.Input[str]] = {
        "RAYFORM_FIND_PYTHON": _find_python(),
        SECRETS_VARIABLE: pulumi.Output.secret(stored).apply(lambda known: Secrets(**known).model_dump_json()),
    }
    shared: dict[str, Any] = {
        "stdin": pulumi.Output.all(config, place).apply(lambda known: launch_request(spec, *known)),
        # The last run's output in the environment can exceed what exec allows, and then destroy fails.
        "add_previous_output_in_env": False,
        "logging": "stderr",
    }
    teardown = Command(
        f"{context.name}-teardown",
        create=_step("claim"),
        update=_step("revise"),
        delete=_step("down"),
        environment=environment,
        triggers=[cluster, place, *network],
        **shared,
        opts=context.options(
            depends_on=list(needs), delete_before_replace=True, additional_secret_outputs=["environment"]
        ),
    )
    head_address = None
    if spec.launch:
        # Only a warning here: a machine that previews need not be one that deploys.
        for problem in missing(tools):
            pulumi.log.warn(problem, context.parent)
        head_address = Command(
            f"{context.name}-up",
            create=_step("up"),
            environment=environment | {"RAYFORM_REVISION": teardown.stdout},
            **shared,
            opts=context.options(depends_on=[teardown], additional_secret_outputs=["environment"]),
        ).stdout
    return Deployment(config.apply(config_to_yaml), head_address, secrets.auth_token, secrets.ssh_private_key, ids)


def provider_settings(resource: pulumi.Resource, package: str, names: Sequence[str]) -> pulumi.Input[dict[str, Any]]:
    """These settings of the provider that `resource` uses: an explicit one, or the stack's default."""
    camel = {name: name.split("_")[0] + "".join(name.title().split("_")[1:]) for name in names}
    if provider := resource.get_provider(f"{package}::"):
        # The provider object exposes only its text settings; the engine knows all of them.
        found = pulumi.runtime.invoke_output("pulumi:pulumi:getResource", {"urn": provider.urn})
        return found.apply(lambda it: {name: it["state"][key] for name, key in camel.items() if it["state"].get(key)})
    config = pulumi.Config(package)
    return {name: value for name, key in camel.items() if (value := config.get_secret(key)) is not None}


def _find_python() -> str:
    script = (files("rayform.launch") / "find-python.sh").read_text()
    return "".join(line for line in script.splitlines(keepends=True) if not line.startswith("#"))


def _step(name: str) -> str:
    # exec, because Pulumi's cancel reaches only its direct child.
    return f'eval "$RAYFORM_FIND_PYTHON"; exec "$python" -P -m rayform.launch {name}'

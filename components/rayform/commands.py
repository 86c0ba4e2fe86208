"""The two command resources through which Pulumi runs the launcher."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import pulumi
from pulumi_command.local import Command

from rayform.deployment import Context
from rayform.launch.request import SECRETS_VARIABLE, Secrets
from rayform.spec import ClusterSpec


def launch_with_commands(
    spec: ClusterSpec,
    context: Context,
    *,
    request: pulumi.Input[str],
    secrets: dict[str, Any],
    home: Sequence[pulumi.Input[Any]],
    needs: Sequence[pulumi.Resource],
) -> pulumi.Output[str] | None:
    """Returns the head's address. A change to `home` removes the old cluster before the new one is made.

    Pulumi keeps no state for a failed create and so would never run its delete. Teardown therefore
    belongs to a resource of its own, made before `ray up` starts.
    """
    script = (files("rayform.launch") / "find-python.sh").read_text()
    environment = {
        "RAYFORM_FIND_PYTHON": "".join(line for line in script.splitlines(True) if not line.startswith("#")),
        SECRETS_VARIABLE: pulumi.Output.secret(secrets).apply(lambda known: Secrets(**known).model_dump_json()),
    }
    shared: dict[str, Any] = {
        "stdin": request,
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
        triggers=list(home),
        **shared,
        opts=context.options(
            depends_on=list(needs), delete_before_replace=True, additional_secret_outputs=["environment"]
        ),
    )
    if not spec.launch:
        return None
    return Command(
        f"{context.name}-up",
        create=_step("up"),
        environment=environment | {"RAYFORM_REVISION": teardown.stdout},
        **shared,
        opts=context.options(depends_on=[teardown], additional_secret_outputs=["environment"]),
    ).stdout


def _step(name: str) -> str:
    # exec, because Pulumi's cancel reaches only its direct child.
    return f'eval "$RAYFORM_FIND_PYTHON"; exec "$python" -P -m rayform.launch {name}'

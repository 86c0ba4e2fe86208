"""Reads a cluster's launch request and secrets from its stack, so that any machine can reach it."""

import json
import subprocess
from dataclasses import dataclass
from typing import Any

import click

from rayform.cli.pulumi_cli import find_pulumi
from rayform.launch.request import SECRETS_VARIABLE, Request, Secrets
from rayform.launch.workspace import Workspace


@dataclass(frozen=True)
class StackCluster:
    request: Request
    secrets: Secrets
    workspace: Workspace


def open_stack(stack: str | None) -> StackCluster:
    """Also writes the workspace."""
    command = [find_pulumi(), "stack", "export", "--show-secrets", *(["--stack", stack] if stack else [])]
    exported = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if exported.returncode:
        raise click.ClickException("could not read the stack; run this in the Pulumi project's folder")
    resources = json.loads(exported.stdout, object_hook=_reveal)["deployment"].get("resources", [])
    states = [
        resource["outputs"]
        for resource in resources
        if "rayform:index:RayCluster$" in resource["urn"] and resource["urn"].endswith("-teardown")
    ]
    if len(states) != 1:
        count = f"{len(states)} clusters, and this works with one" if states else "no cluster; run `pulumi up`"
        raise click.ClickException(f"the stack has {count}")
    request, secrets = _stored_inputs(states[0])
    workspace = Workspace(request.cluster)
    workspace.write(request, secrets)
    return StackCluster(request, secrets, workspace)


def _reveal(value: dict[str, Any]) -> Any:
    is_secret = "4dabf18193072939515e22adb298388d" in value and "plaintext" in value
    return json.loads(value["plaintext"], object_hook=_reveal) if is_secret else value


def _stored_inputs(state: dict[str, Any]) -> tuple[Request, Secrets]:
    if "stdin" in state:
        secrets = state["environment"][SECRETS_VARIABLE]
        return Request.model_validate_json(state["stdin"]), Secrets.model_validate_json(secrets)
    return Request.model_validate_json(state["request"]), Secrets(**state)

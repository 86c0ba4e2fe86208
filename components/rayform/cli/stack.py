"""Reads a cluster's launch request and secrets from its stack, so that any machine can reach it."""

import json
from typing import Any

import click

from rayform.cli.pulumi_cli import ask_pulumi
from rayform.daily.fleet_head import FleetHead
from rayform.daily.head import Head
from rayform.daily.slurm_head import SlurmHead
from rayform.launch.request import SECRETS_VARIABLE, Request, Secrets
from rayform.launch.workspace import Workspace
from rayform.slurm.launch import Job
from rayform.targets import open_fleet


def open_head(stack: str | None) -> Head:
    state = _teardown_state(stack)
    if job := _slurm_job(state):
        return SlurmHead(job)
    request, secrets = _stored_inputs(state)
    Workspace(request.cluster).write_secrets(secrets)
    return FleetHead(request, open_fleet(request, secrets), secrets.auth_token)


def write_workspace(stack: str | None) -> Workspace:
    state = _teardown_state(stack)
    if _slurm_job(state):
        raise click.ClickException("a cluster on Slurm has no Ray config; use `rayform ssh` or `rayform submit`")
    request, secrets = _stored_inputs(state)
    workspace = Workspace(request.cluster)
    workspace.write(request, secrets)
    return workspace


def _teardown_state(stack: str | None) -> dict[str, Any]:
    exported = ask_pulumi("stack", "export", "--show-secrets", stack=stack)
    resources = json.loads(exported, object_hook=_reveal)["deployment"].get("resources", [])
    states = [
        resource["outputs"]
        for resource in resources
        if "rayform:index:RayCluster$" in resource["urn"] and resource["urn"].endswith("-teardown")
    ]
    if len(states) != 1:
        count = f"{len(states)} clusters, and this works with one" if states else "no cluster; run `pulumi up`"
        raise click.ClickException(f"the stack has {count}")
    return dict(states[0])


def _slurm_job(state: dict[str, Any]) -> Job | None:
    is_job = "stdin" in state and "target" not in json.loads(state["stdin"])
    return Job.model_validate_json(state["stdin"]) if is_job else None


def _reveal(value: dict[str, Any]) -> Any:
    is_secret = "4dabf18193072939515e22adb298388d" in value and "plaintext" in value
    return json.loads(value["plaintext"], object_hook=_reveal) if is_secret else value


def _stored_inputs(state: dict[str, Any]) -> tuple[Request, Secrets]:
    if "stdin" in state:
        secrets = state["environment"][SECRETS_VARIABLE]
        return Request.model_validate_json(state["stdin"]), Secrets.model_validate_json(secrets)
    return Request.model_validate_json(state["request"]), Secrets(**state)

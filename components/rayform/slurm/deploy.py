"""The resources of a cluster on Slurm."""

import json
from collections.abc import Iterable
from typing import Any

import pulumi
import pulumi_random

from rayform.deployment import Context, Deployment
from rayform.launch.request import LAUNCH_VARIABLE
from rayform.render.changes import written
from rayform.render.names import digest
from rayform.slurm import config
from rayform.slurm.launch import Job
from rayform.spec import ClusterSpec, Problem
from rayform.steps import Steps
from rayform.storage import StorageRequest
from rayform.storage_resource import Storage

_NOT_PART_OF_THE_JOB = ("launch", "launch_timeout", "when_busy", "queue_timeout", "build_options")


def check(spec: ClusterSpec, parent: pulumi.Resource) -> Iterable[Problem]:
    return config.check(spec)


def deploy(context: Context) -> Deployment:
    spec, slurm, steps = context.spec, config.settings(context.spec), Steps(context, "rayform.slurm.launch")
    # Destroy cancels by this name, which is in the state before any job exists and which no other stack has.
    name = pulumi_random.RandomId(
        f"{context.name}-job-name",
        prefix=f"{context.cluster}-",
        byte_length=2,
        opts=context.options(ignore_changes=["prefix"]),
    ).hex
    script = name.apply(lambda known: config.render(spec, context.cluster, context.contents, job_name=known))
    storage_url: pulumi.Input[str] | None = config.storage_path(spec, context.cluster)
    needs = []
    if spec.storage is True:
        wanted = StorageRequest(target="slurm", place={"ssh": slurm.ssh}, name=str(storage_url))
        storage = Storage(f"{context.name}-storage", wanted, {}, context.options())
        needs, storage_url = [storage], storage.url
    teardown = steps.command(
        "teardown",
        # So that the job has ended before destroy looks at whether the storage is empty.
        {"delete_before_replace": True, "depends_on": needs},
        delete="down",
        stdin=name.apply(lambda known: Job(name=known, ssh=slurm.ssh).model_dump_json()),
        triggers=[name, slurm.ssh or ""],
    )
    ids: dict[str, Any] = {"batch_script": script, "job_name": name, "storage_url": storage_url}
    if not spec.launch:
        return Deployment(ids=ids)

    settings = digest([_job_part(written(spec)), _job_part(written(slurm)), dict(context.contents.requirements)])
    waiting = {"queue_timeout": slurm.queue_timeout, "timeout": spec.launch_timeout, "when_busy": spec.when_busy}
    job = pulumi.Output.all(name=name, script=script).apply(
        lambda known: Job(**known, ssh=slurm.ssh, settings=settings, folder=slurm.folder, **waiting).model_dump_json()
    )
    options = {"depends_on": [teardown], "additional_secret_outputs": ["stdout"]}
    up = steps.command("up", options, create="up", stdin=job, environment={LAUNCH_VARIABLE: steps.look(job)})

    def result(key: str) -> pulumi.Output[str]:
        return up.stdout.apply(lambda text: str(json.loads(text)[key]))

    # Only the job knows what the variables in the user's own path stand for.
    keys = ["job_id", "head_node", *(["storage_url"] if spec.storage_url else [])]
    ids |= {key: pulumi.Output.unsecret(result(key)) for key in keys}
    address = pulumi.Output.unsecret(result("head_address"))
    return Deployment(head_address=address, auth_token=pulumi.Output.secret(result("auth_token")), ids=ids)


def _job_part(section: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in section.items() if key not in (*_NOT_PART_OF_THE_JOB, "slurm")}
    return kept | ({"container": _job_part(kept["container"])} if "container" in kept else {})

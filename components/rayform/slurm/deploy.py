"""The resources of a cluster on Slurm."""

import pulumi
import pulumi_random

from rayform.core.fingerprint import Values, non_default_values, select, without_implied_defaults
from rayform.core.names import digest
from rayform.infra.command import Steps
from rayform.infra.context import Context, Deployment
from rayform.infra.last_applied import name_causes
from rayform.infra.storage import Storage
from rayform.launch.request import LAUNCH_VARIABLE
from rayform.launch.storage import StorageRequest
from rayform.slurm import config
from rayform.slurm.launch import Job, Started
from rayform.slurm.storage import SharedFolderStore
from rayform.spec.declarations import OnChange
from rayform.spec.software import read_at_rays_start


def deploy(context: Context) -> Deployment:
    spec, slurm, steps = context.spec, config.settings(context.spec), Steps(context, "rayform.slurm.launch")
    # Destroy cancels by this name, which is in the state before any job exists and which no other stack has.
    name = pulumi_random.RandomId(
        f"{context.name}-job-name",
        prefix=f"{context.cluster}-",
        byte_length=2,
        opts=pulumi.ResourceOptions(parent=context.parent, ignore_changes=["prefix"]),
    ).hex
    script = name.apply(lambda known: config.render(spec, context.cluster, context.contents, job_name=known))
    storage_url: pulumi.Input[str] | None = config.storage_path(spec, context.cluster)
    needs = []
    if spec.storage is True:
        wanted = StorageRequest(place={"ssh": slurm.ssh} if slurm.ssh else {}, name=str(storage_url))
        storage = Storage(f"{context.name}-storage", SharedFolderStore, wanted, {}, context.options())
        needs, storage_url = [storage], storage.url
    values = non_default_values(spec)
    records, jobs = config.history_paths(spec, context.cluster)
    waiting = Job(
        name="",
        ssh=slurm.ssh,
        settings=_job_digest(
            context, without_implied_defaults(spec, values), has_environments=bool(slurm.venv and not spec.job)
        ),
        settings_as_written=_job_digest(context, values, has_environments=False),
        software=config.job_software(spec, context.contents).to_json(),
        folder=slurm.folder,
        storage=config.storage_path(spec, context.cluster),
        records=records,
        jobs=jobs,
        has_job=spec.job is not None,
        ends_with_its_job=spec.ends_itself,
        queue_timeout=slurm.queue_timeout,
        timeout=spec.launch_timeout,
        when_busy=spec.when_busy,
        component=context.name,
    )
    job = pulumi.Output.all(name=name, script=script).apply(
        lambda known: waiting.model_copy(update=known).model_dump_json()
    )
    report = steps.check_drift(job) if spec.launch else None
    cancelled = waiting.model_copy(update={"settings": "", "settings_as_written": "", "software": ""})
    teardown = steps.command(
        "teardown",
        # So that the job has ended before destroy looks at whether the storage is empty.
        pulumi.ResourceOptions(delete_before_replace=True, depends_on=needs),
        delete="down",
        # It waits for the report, whose step leaves word of what this update may do to running work.
        stdin=pulumi.Output.all(name, report).apply(
            lambda known: cancelled.model_copy(update={"name": known[0]}).model_dump_json()
        ),
        triggers=[name, slurm.ssh or ""],
    )
    ids: dict[str, object] = {"batch_script": script, "job_name": name, "storage_url": storage_url}
    if report is None:
        return Deployment(ids=ids)

    options = pulumi.ResourceOptions(depends_on=[teardown], additional_secret_outputs=["stdout"])
    environment = {LAUNCH_VARIABLE: report.launch_id}
    up = steps.command("up", options, create="up", stdin=job, environment=environment)
    name_causes(context, report, (name, slurm.ssh or ""), up, steps.store)
    started = up.stdout.apply(Started.model_validate_json)
    public = pulumi.Output.unsecret(started)

    ids |= {"job_id": public.apply(lambda it: it.job_id), "head_node": public.apply(lambda it: it.head_node)}
    if spec.storage_url:
        # Only the job knows what the variables in the user's own path stand for.
        ids["storage_url"] = public.apply(lambda it: it.storage_url)
    token: pulumi.Output[str] = pulumi.Output.secret(started.apply(lambda it: it.auth_token))
    return Deployment(head_address=public.apply(lambda it: it.head_address), auth_token=token, ids=ids)


def _job_digest(context: Context, values: Values, has_environments: bool) -> str:
    """Covers every key that a job which has been submitted cannot take a change of."""
    live = {OnChange.LIVE, OnChange.PER_KEY, *[OnChange.ENVIRONMENT] * has_environments}
    job = {"job": values["job"]} if context.spec.job else {}
    values = select(context.spec, values, set(OnChange) - live) | job
    section, at_start = values.pop("slurm", {}), read_at_rays_start(context.spec.software.env)
    return digest([values, section, [at_start] if has_environments else dict(context.contents.requirements)])

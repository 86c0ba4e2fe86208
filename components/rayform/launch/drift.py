"""Looks at the cluster while the program runs: has it drifted, and what will this update do to it?"""

import time
import uuid
from dataclasses import replace

from pydantic import BaseModel, Field

from rayform.core.changes import Change, Effect, classify
from rayform.core.errors import LaunchError
from rayform.core.reservations import Reservation
from rayform.core.times import duration
from rayform.launch import engine
from rayform.launch.fleet import Fleet, Node, OpenFleet
from rayform.launch.head_client import HeadClient, HeadError, HeadUnreachableError
from rayform.launch.head_tags import LAUNCH_TAG, change_from, has_new_time_limit, has_other_software, ray_to_keep
from rayform.launch.request import Request, Secrets
from rayform.launch.specs_job import HOW_TO_RERUN, wants_rerun
from rayform.launch.spending import Spending
from rayform.launch.workspace import Workspace
from rayform.node.messages import Fingerprint
from rayform.spec import HEAD

DISKS_GO = "Whatever is on their disks is lost."


class DriftReport(BaseModel):
    launch_id: str = Field(default_factory=lambda: uuid.uuid4().hex[:16])
    """An input of `gate` and `up`. It is the head's own if they need not run, and otherwise new."""
    news: str = ""
    """What to tell the user."""
    disruptive: bool = False
    """Whether it may replace nodes or restart Ray."""
    replaces_the_head: bool = False
    ray: str | None = None
    """The running cluster's Ray, if it stays."""
    cost: str = ""
    reservations: dict[str, Reservation] = {}
    """By group."""
    refusal: str = ""
    """Why the update cannot go ahead."""


def with_any_rerun(report: DriftReport) -> DriftReport:
    if not wants_rerun():
        return report
    news = "\n".join(filter(None, [report.news, "the job is run again, unless it is still running"]))
    return DriftReport(**report.model_dump(exclude={"launch_id"}) | {"news": news})


def check_drift(request: Request, secrets: Secrets, open_fleet: OpenFleet, is_preview: bool) -> DriftReport:
    engine.leave_note(request.component, engine.UpdateNote(when_busy=request.when_busy, timeout=request.timeout))
    fleet = None
    try:
        fleet = open_fleet(request, secrets)
        nodes = fleet.nodes()
    except LaunchError as error:  # A new GCP project has prices before it has its APIs.
        cost = Spending(request, None, fleet).summary() if fleet else ""
        news = f"could not see whether the cluster is running: {error}"
        return DriftReport(news=news, cost=cost) if request.launch else DriftReport(launch_id="", cost=cost)
    head, spending = (
        next((node for node in nodes if node.is_head and node.running), None),
        Spending(request, None, fleet),
    )
    try:
        spending.check_prices()
        reservations = _reservations(request, fleet)
        report = (
            _look(request, secrets, fleet, head, nodes, is_preview) if request.launch else DriftReport(launch_id="")
        )
        if request.outline.budget.total and (not head or not head.was_set_up or report.replaces_the_head):
            spending.check_total(spending.ledger(nodes))
    except LaunchError as error:
        return DriftReport(refusal=str(error))
    report.cost, report.reservations = spending.summary(head, is_down=not head), reservations
    return with_any_rerun(report) if request.outline.job else report


def _reservations(request: Request, fleet: Fleet) -> dict[str, Reservation]:
    outline = request.outline
    found = {name: fleet.reservation(id_) for name, id_ in outline.reservations.items()}
    for name, reservation in found.items():
        group = outline.groups[name]
        is_needed_now = request.launch and (name == HEAD or (group.min > 0 and len(group.node_types) == 1))
        for problem in reservation.problems(outline.billables.node_types[name].machine, is_needed_now):
            raise LaunchError(f"group {name}: {problem}")
    return found


def _look(
    request: Request, secrets: Secrets, fleet: Fleet, head: Node | None, nodes: list[Node], is_preview: bool
) -> DriftReport:
    if not head:
        return _without_a_head(request, nodes)
    if not head.was_set_up:
        return DriftReport(news=f"the head's set-up did not finish, so all nodes are replaced. {DISKS_GO}")
    if LAUNCH_TAG not in head.tags or not (running := Fingerprint.from_tags(head.tags)):
        return DriftReport()
    Workspace(request.cluster).write_secrets(secrets)
    report = _compare(request, fleet, head, running, is_preview)
    return report if report.replaces_the_head else report.model_copy(update={"ray": ray_to_keep(head, request.outline)})


def _without_a_head(request: Request, nodes: list[Node]) -> DriftReport:
    job = request.outline.job
    if job and job.ends_the_cluster and not wants_rerun() and not any(node.running for node in nodes):
        # With the launch id under which the job was started, Pulumi sees no change.
        news = f"{request.cluster} has no running head. One is started unless the job has been run. {HOW_TO_RERUN}"
        return DriftReport(launch_id=job.key, news=news)
    left = f", after removing the {len(nodes)} node(s) left from the last one. {DISKS_GO}" if nodes else ""
    return DriftReport(news=f"{request.cluster} has no running head; a cluster is started{left}")


def _compare(request: Request, fleet: Fleet, head: Node, running: Fingerprint, is_preview: bool) -> DriftReport:
    applied, unsure = None, ""
    if has_other_software(head, request.outline) and not classify(running, request.outline).replaces_all_nodes:
        try:
            applied = HeadClient(fleet, head, patient=False).applied()
        except HeadError as error:
            unsure = f"{request.cluster}: its software changes, and the head could not be asked how: {error}"
    change = change_from(running, head, request.outline, applied)
    if not change.replaces_all_nodes:
        change = replace(change, is_over_budget=Spending(request, None, fleet).is_overdue(head))
    if change.is_disruptive or unsure:
        news = filter(None, [_news(request, head, change) * change.is_disruptive, unsure])
        return DriftReport(news="\n".join(news), disruptive=True, replaces_the_head=change.replaces_all_nodes)
    if change.effect is not Effect.NONE:
        return DriftReport(launch_id=head.tags[LAUNCH_TAG], news=_news(request, head, change))
    return _check_health(request, fleet, head, is_preview)


def _check_health(request: Request, fleet: Fleet, head: Node, is_preview: bool) -> DriftReport:
    unchanged = head.tags[LAUNCH_TAG]
    try:
        status = HeadClient(fleet, head, patient=False).status()
        if status.ending:
            return _without_a_head(request, [])
        problems = status.problems
    except HeadError as error:
        if not fleet.head():
            return _without_a_head(request, [])
        # A machine that only previews need not be allowed to reach the head.
        if is_preview and isinstance(error, HeadUnreachableError):
            return DriftReport(launch_id=unchanged, news=f"could not see whether Ray is running: {error}")
        problems = [str(error)]
    if not problems:
        return DriftReport(launch_id=unchanged)
    return DriftReport(news=f"{request.cluster} is repaired, with no node replaced: {'; '.join(problems)}")


def _news(request: Request, head: Node, change: Change) -> str:
    after = request.outline.shutdown.after
    age = time.time() - head.launched
    if change.is_over_budget:
        return (
            f"{request.cluster} has used up the new budget.total, or nearly so, and all nodes end within minutes of"
            f" this update. {DISKS_GO}"
        )
    if change.is_overdue and after:
        return (
            f"{request.cluster} has run for {duration(age)}, and shutdown.after is {duration(after)}, so all nodes"
            f" end within minutes of this update. {DISKS_GO}"
        )
    news = (
        f"{request.cluster}: {'. '.join(filter(None, [_replacement(change), _restart(change)])) or change.effect.value}"
    )
    if after and has_new_time_limit(head, request.outline) and not change.replaces_all_nodes:
        news = f"{news.removesuffix('.')}. In about {duration(after - age)} the cluster ends, even if it is busy."
    return news


def _replacement(change: Change) -> str:
    if change.effect not in (Effect.GROUPS, Effect.REBUILD, Effect.REPLACE):
        return ""
    text = "some worker nodes are replaced" if change.restarted else change.effect.value
    if change.effect is Effect.GROUPS:
        text += f" (groups: {', '.join(sorted(change.stale) + [f'{change.removed} removed'] * bool(change.removed))})"
    if change.undoes_a_command:
        text += ". A command that has run on them was changed or removed, and cannot be undone in place"
    return f"{text}. {DISKS_GO}".removesuffix("." * bool(change.restarted))


def _restart(change: Change) -> str:
    if not change.restarted:
        return ""
    where = "all groups" if HEAD in change.restarted else f"groups: {', '.join(sorted(change.restarted))}"
    text = f"{Effect.RESTART.value} ({where})."
    if change.new_containers:
        text += " They get new containers, without the files that are in the old ones outside /scratch."
    return text

"""Remembers the settings of the last update that succeeded, so that a preview can name what replaces nodes."""

from collections.abc import Callable
from typing import Any, TypeAlias

import pulumi
from pydantic import TypeAdapter

from rayform.core.causes import CLUSTER, HOME, Setting, Settings, causes, settings_of
from rayform.core.fingerprint import non_default_values
from rayform.infra.context import Context
from rayform.launch.drift import DISKS_GO, DriftReport

_SETTINGS = TypeAdapter(Settings)

Store: TypeAlias = Callable[[pulumi.Output[str], pulumi.ResourceOptions], pulumi.Output[str | None]]
"""Makes a resource that only holds a text, as its property `stdin`, and returns that property."""


def name_causes(
    context: Context,
    report: pulumi.Output[DriftReport],
    identity: tuple[pulumi.Input[str], pulumi.Input[str]],
    up: pulumi.Resource,
    store: Store,
) -> None:
    """`identity` is the cluster's name and place. If either changes, the report does not see the old cluster."""

    def settings(known: list[Any]) -> str:
        values, secrets, name, place = known
        own = settings_of(context.spec, values, context.contents, secrets)
        return _SETTINGS.dump_json(own | {CLUSTER: Setting(digests=[name]), HOME: Setting(digests=[place])}).decode()

    def tell(old: Settings, new: Settings, found: DriftReport) -> None:
        is_moved = any(old.get(key, new[key]) != new[key] for key in (CLUSTER, HOME))
        if not old or not (is_moved or found.disruptive):
            return
        replacing, restarting = causes(old, new)
        if replacing:
            old_nodes = f" Any nodes of {old[CLUSTER].digests[0]} are removed. {DISKS_GO}" * (not found.disruptive)
            pulumi.log.warn(f"Nodes are replaced because of: {', '.join(replacing)}.{old_nodes}", context.parent)
        if restarting and not (is_moved or found.replaces_the_head):
            pulumi.log.warn(f"Ray restarts because of: {', '.join(restarting)}.", context.parent)

    given = pulumi.Output.all(non_default_values(context.spec), dict(context.node_secrets), *identity)
    wanted: pulumi.Output[str] = pulumi.Output.secret(given.apply(settings))
    # A program cannot read its own state, except like this: a resource whose change is ignored gives its old value.
    is_preview = pulumi.runtime.is_dry_run()
    options = pulumi.ResourceOptions(additional_secret_outputs=["stdin"], ignore_changes=["stdin"] * is_preview)
    stored = store(wanted, context.options([up]).merge(options))
    if is_preview:
        pulumi.Output.all(stored, wanted, report).apply(
            lambda known: tell(_SETTINGS.validate_json(known[0] or "{}"), _SETTINGS.validate_json(known[1]), known[2])
        )

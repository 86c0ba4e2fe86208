"""With the arguments PLAN ARGUMENT..., runs Ray's CLI with shorter waits, and boots workers beside the head.

They are launched once the head has been, so they cannot take its quota, and before it is set up, so its autoscaler
finds them and launches no second set.
"""

import json
import sys
import uuid
from pathlib import Path
from typing import Any

from ray.autoscaler._private import commands, updater
from ray.autoscaler._private.event_system import CreateClusterEvent
from ray.autoscaler._private.providers import _get_node_provider
from ray.autoscaler._private.util import hash_launch_conf
from ray.autoscaler.sdk import bootstrap_config, register_callback_handler
from ray.scripts.scripts import main

from rayform.launch.ray_adapter.up_plan import UpPlan
from rayform.node.paths import PHASE, UPDATE_VARIABLE
from rayform.node.quick_exit import skip_the_last_collection
from rayform.node.ray_adapter import first_contact, providers


def report(phase: str) -> None:
    print(f"\n{PHASE}{phase}", flush=True)


def report_phases(plan: UpPlan) -> None:
    phases = {
        CreateClusterEvent.ssh_control_acquired: "" if plan.keep_head else "The head answers; preparing its machine",
        CreateClusterEvent.run_setup_cmd: "Installing packages on the head",
        CreateClusterEvent.start_ray_runtime: "The head's packages are installed"
        + "; starting Ray" * (not plan.update),
    }

    def on_event(event: dict[str, Any]) -> None:
        if phase := phases.pop(event["event_name"], ""):
            report(phase)

    for event in phases:
        register_callback_handler(event, on_event)


def on_head_acquired(config: dict[str, Any], plan: UpPlan) -> None:
    provider = _get_node_provider(config["provider"], config["cluster_name"])
    granted = launch_workers(provider, config, plan.early_workers)
    if not plan.keep_head:
        report(
            "Machines granted: the head" + f" and {granted} worker(s)" * bool(granted) + "; waiting for it to answer"
        )


def launch_workers(provider: Any, config: dict[str, Any], node_types: dict[str, str]) -> int:
    """Launches the minimum workers of these types, and returns how many it got."""
    granted = 0
    for name, image in node_types.items():
        node_type = config["available_node_types"][name]
        kind = {"ray-node-type": "worker", "ray-user-node-type": name}
        tags = kind | {
            "ray-node-name": f"ray-{config['cluster_name']}-worker",
            "ray-node-status": "uninitialized",
            "ray-launch-config": hash_launch_conf(node_type["node_config"], config["auth"]),
        }
        try:
            if (count := node_type["min_workers"] - len(provider.non_terminated_nodes(kind))) > 0:
                settings = node_type["node_config"]
                provider.create_node(settings | provider.boot_script_for(settings, image), tags, count)
                granted += count
        except Exception as error:
            # The autoscaler tries again, with the group's other machines too, and its refusals are explained.
            print(f"Leaving {name} to the autoscaler: {type(error).__name__}")
    return granted


def keep_head(plan: UpPlan) -> None:
    """Makes `ray up` set this head up again. It would replace it over a new tag, and skip a set-up that had failed."""

    def never(head: str | None, launch_hash: str, node_type: str, provider: Any) -> bool:
        if head != plan.keep_head:
            raise SystemExit(f"The head {plan.keep_head} has gone.")
        provider.set_node_tags(head, {"ray-launch-config": launch_hash})  # For a later, plain `ray up`.
        return False

    def changed_updater(**given: Any) -> Any:
        exports = f"export {UPDATE_VARIABLE}={plan.update} RAYFORM_CONTAINER={plan.container}; "
        for key in ("initialization_commands", "setup_commands"):
            given[key] = [exports + command for command in given[key]]
        if given["docker_config"]:
            given["docker_config"] = given["docker_config"] | {"container_name": plan.container}
        return updater.NodeUpdaterThread(**given | {"runtime_hash": uuid.uuid4().hex})

    commands._should_create_new_head, commands.NodeUpdaterThread = never, changed_updater


if __name__ == "__main__":
    plan = UpPlan(**json.loads(Path(sys.argv.pop(1)).read_text()))
    given: dict[str, Any] = {}
    if plan.keep_head:
        keep_head(plan)
    register_callback_handler(CreateClusterEvent.up_started, lambda event: given.update(event["cluster_config"]))
    register_callback_handler(
        CreateClusterEvent.head_node_acquired, lambda _: on_head_acquired(bootstrap_config(given), plan)
    )
    report_phases(plan)
    providers.install()
    first_contact.install()
    skip_the_last_collection()
    main()

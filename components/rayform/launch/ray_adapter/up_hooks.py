"""With the arguments PLAN ARGUMENT..., runs Ray's CLI with shorter waits, and boots workers beside the head.

They are launched once the head has been, so they cannot take its quota, and before it is set up, so its autoscaler
finds them and launches no second set.
"""

import sys
from pathlib import Path
from typing import Any

from ray.autoscaler._private import updater
from ray.autoscaler._private.event_system import CreateClusterEvent
from ray.autoscaler._private.providers import _get_node_provider, _get_node_provider_cls
from ray.autoscaler._private.util import hash_launch_conf
from ray.autoscaler.sdk import bootstrap_config, register_callback_handler
from ray.scripts.scripts import main

from rayform.core.plan import RayConfig
from rayform.launch.ray_adapter.launcher import UpPlan
from rayform.node.ray_adapter import providers


def on_head_acquired(config: RayConfig, early_workers: list[str]) -> None:
    provider = _get_node_provider(config["provider"], config["cluster_name"])
    # The wait spares the cloud's API when many nodes are set up at once. Here there is one.
    updater.READY_CHECK_INTERVAL = 1
    launch_workers(provider, config, early_workers)


def launch_workers(provider: Any, config: RayConfig, node_types: list[str]) -> None:
    """Launches the minimum workers of these types."""
    for name in node_types:
        node_type = config["available_node_types"][name]
        kind = {"ray-node-type": "worker", "ray-user-node-type": name}
        tags = kind | {
            "ray-node-name": f"ray-{config['cluster_name']}-worker",
            "ray-node-status": "uninitialized",
            "ray-launch-config": hash_launch_conf(node_type["node_config"], config["auth"]),
        }
        try:
            if (count := node_type["min_workers"] - len(provider.non_terminated_nodes(kind))) > 0:
                provider.create_node(node_type["node_config"], tags, count)
        except Exception as error:
            # The autoscaler tries again, with the group's other machines too, and its refusals are explained.
            print(f"Leaving {name} to the autoscaler: {type(error).__name__}")


def protect_head(provider_class: Any, head_id: str) -> None:
    """Makes `ray up` fail where it would replace this head, whatever a later Ray compares to decide that."""
    terminate = provider_class.terminate_node

    def unless_head(provider: Any, node_id: str) -> Any:
        if node_id == head_id:
            raise SystemExit(
                f"Ray wanted to replace the head {head_id} for a change that needs no new one. It was kept."
            )
        return terminate(provider, node_id)

    provider_class.terminate_node = unless_head


if __name__ == "__main__":
    plan = UpPlan.model_validate_json(Path(sys.argv.pop(1)).read_text())
    given: RayConfig = {}

    def on_start(event: dict[str, Any]) -> None:
        given.update(event["cluster_config"])
        if plan.keep_head:
            protect_head(_get_node_provider_cls(given["provider"]), plan.keep_head)

    register_callback_handler(CreateClusterEvent.up_started, on_start)
    register_callback_handler(
        CreateClusterEvent.head_node_acquired, lambda _: on_head_acquired(bootstrap_config(given), plan.early_workers)
    )
    providers.install()
    main()

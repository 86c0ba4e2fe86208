"""Runs Ray's autoscaler program, which Ray calls the monitor, with our node providers and a few corrections."""

import os
import runpy
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import paths
from . import first_contact, providers
from .pace import Pace
from .processes import RAY_FOLDER


def arguments() -> list[str]:
    """The command line that `ray start` would have used, without --no-monitor."""
    logs = paths.ray_logs()
    address = (logs.parents[1] / "ray_current_cluster").read_text().strip()
    return [
        str(RAY_FOLDER / "autoscaler/v2/monitor.py"),
        f"--logs-dir={logs}",
        f"--gcs-address={address}",
        f"--stdout-filepath={logs / 'monitor.out'}",
        f"--stderr-filepath={logs / 'monitor.err'}",
        f"--autoscaling-config={paths.ray_config()}",
        f"--monitor-ip={address.rpartition(':')[0]}",
    ]


def run(command_line: list[str], checked_launch: Callable[..., None], before_a_round: Callable[[], None]) -> None:
    pace = Pace()
    _check_each_launch(checked_launch, pace)
    _number_reports_from_the_clock()
    _report_the_clouds_reason()
    _report_the_clouds_ids()
    _spare_the_head(os.environ["RAY_CLOUD_INSTANCE_ID"])
    _hide_restarted_nodes()
    _keep_pace(pace, before_a_round)
    first_contact.install()
    providers.install()
    sys.argv = command_line
    runpy.run_path(command_line[0], run_name="__main__")


def _number_reports_from_the_clock() -> None:
    """Makes the reports' numbers start at the time of day, and not at zero.

    Ray drops a report that is numbered below the last one, which would be all of a restarted autoscaler's.
    """
    from ray.autoscaler.v2.instance_manager.storage import InMemoryStorage

    from_zero = InMemoryStorage.__init__

    def from_now(storage: InMemoryStorage) -> None:
        from_zero(storage)
        storage._version += int(time.time())

    InMemoryStorage.__init__ = from_now


def _report_the_clouds_reason() -> None:
    """Fills in the reason of a failed launch in Ray's reports.

    Ray leaves the cloud's answer out of the error's text, and then leaves that text out of the history that it reports.
    """
    from ray.autoscaler.v2.instance_manager.instance_manager import InstanceManager
    from ray.autoscaler.v2.instance_manager.node_provider import LaunchNodeError

    LaunchNodeError.__str__ = lambda error: str(error.__cause__ or error.args[0])
    without_details = InstanceManager._update_instance

    def with_details(instance: Any, update: Any) -> Any:
        updated = without_details(instance, update)
        updated.status_history[-1].details = update.details
        return updated

    InstanceManager._update_instance = staticmethod(with_details)


def _report_the_clouds_ids() -> None:
    """Names a starting node as the cloud does, and as its Ray will. Ray's own id for it shows nowhere else."""
    from ray.autoscaler.v2.instance_manager.reconciler import Reconciler

    with_own_ids = Reconciler._fill_autoscaling_state

    def with_the_clouds(instance_manager: Any, autoscaling_state: Any, **others: Any) -> None:
        with_own_ids(instance_manager, autoscaling_state, **others)
        ids = {each.instance_id: each.cloud_instance_id for each in Reconciler._get_im_instances(instance_manager)[0]}
        for each in autoscaling_state.pending_instances:
            each.instance_id = ids.get(each.instance_id) or each.instance_id

    Reconciler._fill_autoscaling_state = staticmethod(with_the_clouds)


def _check_each_launch(checked_launch: Callable[..., None], pace: Pace) -> None:
    """It gets the node type, the count, a function that lists the nodes, and one that creates some."""
    from ray.autoscaler.node_provider import NodeProvider

    def create(provider: Any, node_config: Any, tags: dict[str, str], count: int, *_: Any) -> None:
        checked_launch(
            tags["ray-user-node-type"], count, provider.billed, partial(provider.create_node, node_config, tags)
        )
        pace.hurry()

    NodeProvider.create_node_with_resources_and_labels = create


def _keep_pace(pace: Pace, before_a_round: Callable[[], None]) -> None:
    """Puts our wait in the place of Ray's fixed one."""
    from ray.autoscaler._private import constants
    from ray.autoscaler.v2.autoscaler import Autoscaler, get_cluster_resource_state
    from ray.autoscaler.v2.instance_manager.instance_manager import InstanceManager
    from ray.core.generated.instance_manager_pb2 import Instance

    interval, constants.AUTOSCALER_UPDATE_INTERVAL_S = constants.AUTOSCALER_UPDATE_INTERVAL_S, 0
    one_round, update = Autoscaler.update_autoscaling_state, InstanceManager.update_instance_manager_state

    def waiting(gcs: Any) -> set[str]:
        try:
            state = get_cluster_resource_state(gcs)
        except Exception:  # The round itself reports it.
            return set()
        single = [each.request for each in state.pending_resource_requests]
        asked = [each.request for one in state.cluster_resource_constraints for each in one.resource_requests]
        bundles = [each for group in state.pending_gang_resource_requests for each in group.requests]
        return {f"{sorted(each.resources_bundle.items())}{each.label_selectors}" for each in single + asked + bundles}

    def after_the_wait(autoscaler: Any) -> Any:
        pace.wait(interval, partial(waiting, autoscaler._gcs_client))
        before_a_round()
        return one_round(autoscaler)

    def noted(manager: Any, request: Any) -> Any:
        for each in request.updates:
            pace.note(Instance.InstanceStatus.Name(each.new_instance_status))
        return update(manager, request)

    Autoscaler.update_autoscaling_state, InstanceManager.update_instance_manager_state = after_the_wait, noted


def _spare_the_head(head: str) -> None:
    """Ray terminates any machine whose raylet has died, and that includes the head with its disk."""
    from ray.autoscaler.v2.instance_manager.node_provider import NodeProviderAdapter

    terminate = NodeProviderAdapter.terminate

    def all_but_the_head(adapter: Any, ids: list[str], request_id: str) -> None:
        if workers := [each for each in ids if each != head]:
            terminate(adapter, workers, request_id)

    NodeProviderAdapter.terminate = all_but_the_head


def _hide_restarted_nodes() -> None:
    """Without its old Ray node, a machine whose Ray an update has stopped is set up again, and not terminated."""
    from ray.autoscaler.v2 import autoscaler

    from .state import drop_forgotten

    with_all_nodes = autoscaler.get_cluster_resource_state

    def without_them(gcs: Any) -> Any:
        state = with_all_nodes(gcs)
        drop_forgotten(state, gcs)
        return state

    autoscaler.get_cluster_resource_state = without_them

"""The launcher and the head's supervisor rely on these. They fail when Ray changes them."""

import inspect

from ray.autoscaler._private import updater
from ray.autoscaler.v2.instance_manager import node_provider
from ray.autoscaler.v2.instance_manager.common import InstanceUtil
from ray.autoscaler.v2.instance_manager.storage import InMemoryStorage
from ray.core.generated.instance_manager_pb2 import Instance, InstanceUpdateEvent
from rayform.render.node import autoscaler_log


def test_a_failed_set_up():
    instance = Instance(instance_id="a", instance_type="gpu", cloud_instance_id="i-1", status=Instance.RAY_INSTALLING)
    update = InstanceUpdateEvent(new_instance_status=Instance.RAY_INSTALL_FAILED, details="why")
    found = autoscaler_log.FAILED.search(InstanceUtil.get_log_str_for_update(instance, update))
    assert found.groupdict() == {"node_type": "gpu", "instance": "i-1", "reason": "why"}


def test_a_refused_launch():
    template = "Failed to launch {} nodes of type {}: {}"
    assert template in inspect.getsource(node_provider)
    assert autoscaler_log.REFUSED.search(template.format(2, "gpu", "why"))["reason"] == "why"


def test_a_restarted_autoscaler_numbers_its_reports_from_its_storage():
    storage = InMemoryStorage()
    storage._version = 41
    assert storage.update("table", "key", "value").version == 42


def test_the_waits_that_the_launcher_shortens():
    assert "time.sleep(READY_CHECK_INTERVAL)" in inspect.getsource(updater.NodeUpdater.wait_ready)

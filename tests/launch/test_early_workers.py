from rayform.launch.ray_adapter.up_hooks import launch_workers
from tests.specs import AWS, config_of


class Provider:
    def __init__(self, **present):
        self.counts = present

    def non_terminated_nodes(self, tags):
        return ["id"] * self.counts.get(tags["ray-user-node-type"], 0)

    def create_node(self, node_config, tags, count):
        if tags["ray-user-node-type"] == "a":
            raise RuntimeError
        name = tags["ray-user-node-type"]
        self.counts[name] = self.counts.get(name, 0) + count


def test_a_second_try_launches_only_what_is_missing_and_a_refusal_stops_no_other_group():
    config = config_of(AWS, workers={name: {"machine": "c5.large", "min": 3, "max": 5} for name in "abcd"})
    config["auth"], provider = {}, Provider(b=1, c=3)
    launch_workers(provider, config, list("abcd"))
    assert provider.counts == {"b": 3, "c": 3, "d": 3}

"""Instances with no host behind them, for tests of what calls Compute Engine."""

PLACE = {"project": "my-project", "zone": "us-east1-c"}
PROVIDER = {"project_id": PLACE["project"], "availability_zone": PLACE["zone"]}
NODE_CONFIG = {"machineType": "n2-standard-4", "networkInterfaces": [{}]}


def node_tags(cluster, kind="worker"):
    return {"ray-node-name": f"ray-{cluster}-{kind}", "ray-node-type": kind, "ray-user-node-type": kind}


class AutoscalerConfig:
    """As much of the config as Ray's autoscaler reads when it launches nodes."""

    def __init__(self, cluster):
        self._cluster = cluster

    def get_cached_autoscaling_config(self):
        return self

    def get_cloud_node_config(self, node_type):
        return NODE_CONFIG

    def get_config(self, key, default):
        return self._cluster if key == "cluster_name" else default

    def get_node_resources(self, node_type):
        return {}

    get_node_labels = get_node_resources


def as_the_autoscaler_has_it(provider):
    """The provider inside the adapter, and so behind the thread pools, through which Ray's autoscaler v2 calls it."""
    from ray.autoscaler.v2.instance_manager.node_provider import NodeProviderAdapter

    return NodeProviderAdapter(v1_provider=provider, config_reader=AutoscalerConfig(provider.cluster_name))

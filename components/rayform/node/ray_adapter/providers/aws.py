"""Ray's EC2 node provider, made to cope with eventual consistency, throttling and partial launches."""

from collections.abc import Collection, Iterator
from typing import Any

from ray.autoscaler._private.aws import node_provider
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider, to_aws_format

from ...agent import boot_script
from ...clouds import ec2_billing
from ...clouds.ec2_retries import NEW_PROFILE, NOT_TAGGABLE_YET, OVERLOADED, retry_on
from ...ledger import Billed

_TYPES_IN_A_CALL = 100


class AwsNodeProvider(AWSNodeProvider):  # type: ignore[misc]
    boot_script_for = staticmethod(boot_script.for_ec2)

    def __init__(self, provider_config: dict[str, Any], cluster_name: str) -> None:
        super().__init__(provider_config, cluster_name)
        # The head's right to tag depends on the instance's own tags, which can also lag.
        retry_on(self.ec2.meta.client, "CreateTags", f"{NOT_TAGGABLE_YET}|UnauthorizedOperation")
        retry_on(self.ec2_fail_fast.meta.client, "RunInstances", f"{OVERLOADED}|{NEW_PROFILE}")

    @staticmethod
    def fillout_available_node_types_resources(cluster_config: dict[str, Any]) -> Any:
        """Asks about the cluster's own machine types. Ray would page through all of the region's, for seconds."""
        node_types = cluster_config["available_node_types"].values()
        names = sorted({each["node_config"]["InstanceType"] for each in node_types})

        def own_types(region: str, credentials: dict[str, Any] | None) -> Iterator[Any]:
            ec2 = node_provider.client_cache("ec2", region, node_provider.BOTO_MAX_RETRIES, **credentials or {})
            for start in range(0, len(names), _TYPES_IN_A_CALL):
                yield from ec2.describe_instance_types(InstanceTypes=names[start:][:_TYPES_IN_A_CALL])["InstanceTypes"]

        node_provider.list_ec2_instances = own_types
        return AWSNodeProvider.fillout_available_node_types_resources(cluster_config)

    def billed(self) -> list[Billed]:
        return ec2_billing.billed(self.ec2.meta.client, self.cluster_name)

    def spot_prices(self, machines: Collection[str]) -> dict[str, dict[str, float]]:
        return ec2_billing.spot_prices(self.ec2.meta.client, machines)

    def set_node_tags(self, node_id: str, tags: dict[str, str]) -> None:
        """Tags the node at once. Ray's own version batches tags, and deadlocks after one failed call."""
        listed = [{"Key": key, "Value": value} for key, value in to_aws_format(dict(tags)).items()]
        self.ec2.meta.client.create_tags(Resources=[node_id], Tags=listed)
        with self.tag_cache_lock:
            self.tag_cache[node_id].update(tags)

    def _create_node(self, node_config: dict[str, Any], tags: dict[str, str], count: int) -> dict[str, Any]:
        """Launches `count` nodes, or raises EC2's reason once every zone has refused the rest.

        Short of capacity, EC2 grants fewer and reports success. Ray would wait ten minutes for the others.
        """
        created: dict[str, Any] = {}
        node_config = node_config | self.boot_script_for(node_config)
        while len(created) < count:
            created |= super()._create_node(node_config, dict(tags), count - len(created))
        return created

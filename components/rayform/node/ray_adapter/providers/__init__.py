"""Our subclasses of Ray's node providers, for the launcher and for the head's autoscaler."""

from typing import Any


def _aws(provider_config: dict[str, Any]) -> Any:
    from .aws import AwsNodeProvider

    return AwsNodeProvider


def _gcp(provider_config: dict[str, Any]) -> Any:
    from .gcp import GcpNodeProvider

    return GcpNodeProvider


def install() -> None:
    """Makes Ray use them in this process. The config keeps the types that stock `ray` commands know."""
    from ray.autoscaler._private.providers import _NODE_PROVIDERS

    _NODE_PROVIDERS.update(aws=_aws, gcp=_gcp)


def for_config(ray_config: dict[str, Any]) -> Any:
    from ray.autoscaler._private.providers import _get_node_provider

    install()
    return _get_node_provider(ray_config["provider"], ray_config["cluster_name"])

"""The resources of a local cluster."""

from collections.abc import Iterable

import pulumi

from rayform.deployment import Context, Deployment, launch_request
from rayform.local import config
from rayform.local.resources import Teardown, Up
from rayform.render.config import launcher_ray_version, ray_config
from rayform.render.names import cluster_name
from rayform.render.yaml_text import config_to_yaml
from rayform.spec import ClusterSpec, Problem


def check(spec: ClusterSpec, context: Context) -> Iterable[Problem]:
    return config.check(spec)


def deploy(spec: ClusterSpec, context: Context) -> Deployment:
    cluster = cluster_name(spec.name, *context.identity)
    rendered = ray_config(spec, cluster, config.example(spec, cluster), context.contents, launcher_ray_version())
    request = launch_request(spec, rendered, place={})
    teardown = Teardown(f"{context.name}-teardown", cluster, request, context.node_secrets, context.options())
    up = Up(f"{context.name}-up", request, teardown, context.options()) if spec.launch else None
    return Deployment(
        ray_cluster_yaml=pulumi.Output.from_input(config_to_yaml(rendered)),
        head_address=up.head_address if up else None,
        auth_token=pulumi.Output.secret(teardown.auth_token),
    )

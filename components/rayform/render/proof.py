"""Works out what can be proved of a spec before any of its nodes exists."""

from collections.abc import Mapping

from rayform.core.plan import Contents, NodeType, Proof, TargetConfig
from rayform.render.node_commands import quote, script
from rayform.render.recipe import software_to_send
from rayform.spec import HEAD, ClusterSpec, Group


def proof(spec: ClusterSpec, target: TargetConfig, contents: Contents, quotas: Mapping[str, int]) -> Proof:
    """Of the target's config it reads only what needs no cloud resource."""
    images = {
        image: is_in_the_cloud
        for name, group in spec.groups.items()
        if (image := spec.software_of(name).image)
        and ((is_in_the_cloud := bool(target.credential_helper(image))) or _has_stock_machine(group))
    }
    return Proof(
        commands=_packages(spec, contents) + _apt(spec, target),
        software=software_to_send(spec, target, contents),
        images=images,
        quotas=dict(quotas),
    )


def _has_stock_machine(group: Group) -> bool:
    """Any other may have logins, mirrors or repositories that we know nothing of."""
    return group.ami is None and group.vm_image is None and not group.node_config


def _packages(spec: ClusterSpec, contents: Contents) -> list[str]:
    trial, image = script("software.sh", "try", HEAD), spec.software_of(HEAD).image
    # The image is not pulled for this, so its Python must be known some other way.
    if image and not contents.versions.python:
        return [f'[ "$RAYFORM_RUNNING_IMAGE" = {quote(image)} ] || exit 0', trial]
    return [trial]


def _apt(spec: ClusterSpec, target: TargetConfig) -> list[str]:
    head = next(each for each in target.node_types if each.group == HEAD)

    def is_like_the_head(node_type: NodeType) -> bool:
        if not node_type.machine or not head.machine:
            return False
        same_kind = node_type.machine.architecture == head.machine.architecture and not node_type.machine.gpus
        return same_kind and _has_stock_machine(spec.groups[node_type.group]) and _has_stock_machine(spec.head)

    lists: dict[tuple[str, ...], str] = {}
    for each in filter(is_like_the_head, target.node_types):
        if (software := spec.software_of(each.group)).apt and not software.image:
            lists.setdefault(software.apt, each.group)
    return [script("try-apt.sh", group, *packages) for packages, group in lists.items()]

"""The spec's software, in the form in which nodes build it."""

from packaging.version import Version

from rayform.core.plan import Contents, TargetConfig
from rayform.core.versions import launcher_ray_version
from rayform.node.messages import SoftwareToSend
from rayform.node.software.recipe import GroupPart, Part, Recipe
from rayform.render.node_commands import SCRATCH
from rayform.spec import ClusterSpec
from rayform.spec.software import Additions

_FOR_OUR_SCRIPTS = ("pip", "pydantic>=2")


def software_to_send(spec: ClusterSpec, target: TargetConfig, contents: Contents) -> SoftwareToSend:
    ray, shared = contents.versions.ray, _part(spec.software)
    # A local node has the launcher's packages.
    if any(each.machine for each in target.node_types) or Version(ray) != Version(launcher_ray_version()):
        shared.requirements[:0] = [f"ray[default]=={ray}", *_FOR_OUR_SCRIPTS, *target.autoscaler_packages]
    if target.storage_url:
        shared.variables["RAYFORM_STORAGE"] = target.storage_url
    if spec.software.index:
        shared.variables.setdefault("UV_INDEX", f"private={spec.software.index}")
    groups = {name: _group_part(spec, name) for name in spec.groups}
    for node_type in target.node_types:
        if machine := node_type.machine:
            own = groups[node_type.group]
            own.architectures = sorted({*own.architectures, machine.architecture.replace("arm64", "aarch64")})
            own.variables["RAYFORM_SCRATCH"] = SCRATCH
    sources = sorted(set(contents.sources.values()))
    files = {"": spec.software.requirements} | {name: group.requirements for name, group in spec.groups.items()}
    return SoftwareToSend(
        recipe=Recipe(ray, contents.versions.python, shared, groups, contents.project, sources),
        requirements={name: list(paths) for name, paths in files.items() if paths},
        sources=dict(contents.sources),
    )


def _part(own: Additions) -> Part:
    return Part(dict(own.env), list(own.pip), [], list(own.apt), list(own.setup), list(own.host_setup))


def _group_part(spec: ClusterSpec, name: str) -> GroupPart:
    group = spec.groups[name]
    part = GroupPart(**vars(_part(group)), image=spec.software_of(name).image or "")
    if part.image:
        part.variables["RAYFORM_IMAGE"] = part.image
    if group.object_store_gb:
        part.variables["RAYFORM_START_OPTIONS"] = f"--object-store-memory={group.object_store_gb * 2**30}"
    return part

"""Finds requirements that rule out one of Ray's extras, such as `ray[data]`, before a node has to."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rayform.spec import Finding, Key
from rayform.spec.software import parse_requirement


def check_extras(lines: Mapping[Key, Sequence[str]], python: str) -> Iterator[Finding]:
    """Finds the pins that rule out an extra of Ray's that is asked for.

    `lines` are all the requirements and constraints of one group's nodes, by the key that names them.
    """
    node = {"python_version": ".".join(python.split(".")[:2]), "sys_platform": "linux", "platform_system": "Linux"}

    def applies(requirement: Requirement, extra: str = "") -> bool:
        return not requirement.marker or requirement.marker.evaluate(node | {"extra": extra})

    wanted = [
        (key, requirement)
        for key, listed in lines.items()
        for line in listed
        if not line.startswith("-")
        and (requirement := parse_requirement(line.split(" --")[0]))
        and applies(requirement)
    ]
    # Every node gets ray[default].
    extras = ["default", *sorted({extra for _, each in wanted if each.name.lower() == "ray" for extra in each.extras})]
    needed = [
        (extra, each) for each in map(Requirement, requires("ray") or ()) for extra in extras if applies(each, extra)
    ]
    for key, own in wanted:
        for extra, rays in needed:
            same_package = canonicalize_name(own.name) == canonicalize_name(rays.name)
            if same_package and (own.specifier & rays.specifier).is_unsatisfiable():
                cause = f"{own.name}{own.specifier} rules out ray[{extra}], which needs {rays.name}{rays.specifier}"
                yield Finding(key, cause, "change or drop the pin")
                break

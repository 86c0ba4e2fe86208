"""Finds requirements that rule out one of Ray's extras, such as `ray[data]`, before a node has to."""

from collections.abc import Iterator
from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rayform.project.requirements import Listed, applies, applying
from rayform.spec import Finding


def check_extras(listed: Listed, python: str) -> Iterator[Finding]:
    """Finds the pins that rule out an extra of Ray's that is asked for. `listed` is for one group's nodes."""
    wanted = list(applying(listed, python))
    # Every node gets ray[default].
    extras = ["default", *sorted({extra for _, each in wanted if each.name.lower() == "ray" for extra in each.extras})]
    of_ray = map(Requirement, requires("ray") or ())
    needed = [(extra, each) for each in of_ray for extra in extras if applies(each, python, extra)]
    for key, own in wanted:
        for extra, rays in needed:
            same_package = canonicalize_name(own.name) == canonicalize_name(rays.name)
            if same_package and (own.specifier & rays.specifier).is_unsatisfiable():
                cause = f"{own.name}{own.specifier} rules out ray[{extra}], which needs {rays.name}{rays.specifier}"
                yield Finding(key, cause, "change or drop the pin")
                break

"""The rules on imports that import-linter cannot express."""

import ast

from tests.rig.paths import REPOSITORY

PACKAGE = REPOSITORY / "components/rayform"
RAYS_PUBLIC_MODULES = (
    "ray.exceptions",
    "ray.scripts.scripts",  # the `ray` command
    "ray.util",
    "ray.job_submission",
    "ray.autoscaler.node_provider",
    "ray.autoscaler.command_runner",
)


def imports(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.relative_to(PACKAGE), each.name) for each in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield path.relative_to(PACKAGE), node.module


def test_only_the_two_adapters_use_rays_private_modules():
    private = {
        path
        for path, module in imports(PACKAGE)
        if module.startswith("ray.") and not module.startswith(RAYS_PUBLIC_MODULES)
    }
    assert {path.parts[:2] for path in private} == {("launch", "ray_adapter"), ("node", "ray_adapter")}


def test_the_node_package_does_not_name_rayform_which_is_not_installed_on_nodes():
    found = list(imports(PACKAGE / "node"))
    assert found
    assert [(path, module) for path, module in found if module.partition(".")[0] == "rayform"] == []

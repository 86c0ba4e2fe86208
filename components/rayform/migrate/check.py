"""`rayform check`: every finding on a spec or a Ray cluster file."""

from collections.abc import Iterator
from pathlib import Path

from rayform.migrate import rules_software, rules_structure
from rayform.migrate.clouds import read_ray_file
from rayform.migrate.ray_file import RayFile, is_ray_file, read_document
from rayform.project import Project
from rayform.project.load import checked_spec
from rayform.spec import Finding, SpecError
from rayform.spec.findings import error, warning
from rayform.spec.load import Check


def check_file(path: Path, stack: str | None, target_check: Check) -> list[Finding]:
    warnings: list[Finding] = []
    try:
        document = read_document(path)
        if is_ray_file(document):
            found = map(document.locate, dict.fromkeys(findings(read_ray_file(document))))
            return sorted(found, key=lambda each: each.line or 1)
        checked_spec(document.for_stack(stack), Project.around(path), target_check, warnings.append)
    except SpecError as raised:
        return raised.findings + warnings
    return warnings


def findings(file: RayFile) -> Iterator[Finding]:
    for rule in (*rules_structure.RULES, *rules_software.RULES):
        yield from rule(file)
    if file.cloud:
        yield from file.cloud.findings(file)
    elif file.provider_type:
        cause = f"the node settings of the provider {file.provider_type} are not checked"
        yield warning(("provider", "type"), cause, "review them yourself")
    elif file.provider["type"].value == "":
        yield error(("provider", "type"), "it is empty, so Ray finds no node provider", "write aws or gcp")

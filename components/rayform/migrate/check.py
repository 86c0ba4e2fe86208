"""`rayform check`: every finding on a spec or a Ray cluster file."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from rayform.checks import checked_spec
from rayform.migrate import rules_software, rules_structure
from rayform.migrate.findings import Finding, warning
from rayform.migrate.ray_file import RayFile, is_ray_file, read_document
from rayform.migrate.shell import holds_credential
from rayform.project import Project
from rayform.spec import Document, Problem, SpecError
from rayform.spec.problems import dotted
from rayform.targets import ray_file_module


class Report(BaseModel):
    file: str
    line: int
    severity: str
    key: str
    consequence: str
    mend: str


def check_file(path: Path, stack: str | None = None) -> list[Report]:
    try:
        document = read_document(path)
        if is_ray_file(document):
            reports = [_of_finding(document, each) for each in dict.fromkeys(findings(RayFile(document)))]
            return sorted(reports, key=lambda each: each.line)
        checked_spec(document.for_stack(stack), Project.around(path))
    except SpecError as error:
        return [_of_problem(each) for each in error.problems]
    return []


def findings(file: RayFile) -> Iterator[Finding]:
    for rule in (*rules_structure.RULES, *rules_software.RULES):
        yield from rule(file)
    if cloud := ray_file_module(file.cloud):
        yield from cloud.findings(file)
    elif file.cloud:
        yield warning(("provider", "type"), "only AWS's and GCP's node settings are checked", "review them yourself")


def _of_finding(document: Document, finding: Finding) -> Report:
    return Report(
        file=document.name,
        line=document.line(finding.key) or 1,
        severity=finding.severity,
        key=dotted(finding.key),
        consequence=finding.consequence,
        mend=finding.mend,
    )


def _of_problem(problem: Problem) -> Report:
    file, _, line = problem.place.rpartition(":")
    message = "holds a credential; remove it" if holds_credential(problem.message) else problem.message
    consequence, _, mend = message.rpartition("; ") if "; " in message else (message, "", "correct it")
    file, line = (file, line) if line.isdigit() else (problem.place, "1")
    return Report(
        file=file, line=int(line), severity="error", key=dotted(problem.key), consequence=consequence, mend=mend
    )

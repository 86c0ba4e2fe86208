"""`rayform check`."""

import json
from pathlib import Path

import click

from rayform.migrate.check import check_file


def report(path: Path, stack: str | None, as_json: bool) -> int:
    """Returns the exit status."""
    reports = check_file(path, stack)
    errors = sum(each.severity == "error" for each in reports)
    if as_json:
        click.echo(json.dumps({"errors": errors, "findings": [each.model_dump() for each in reports]}, indent=2))
        return int(errors > 0)
    for each in reports:
        severity = click.style(each.severity, fg="red" if each.severity == "error" else "yellow", bold=True)
        click.echo(": ".join(filter(None, [f"{each.file}:{each.line}", severity, each.key, each.consequence])))
        click.echo(f"    mend: {each.mend}")
    click.echo(f"{errors} error(s), {len(reports) - errors} warning(s)")
    return int(errors > 0)

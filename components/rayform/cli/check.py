"""`rayform check`."""

import json
from pathlib import Path

import click

from rayform.cli.options import FILE, json_option


@click.command()
@click.argument("file", type=FILE)
@json_option
@click.option("--stack", "-s", help="Apply this stack's overrides to a spec.")
def check(file: Path, as_json: bool, stack: str | None) -> None:
    """Check a spec or a Ray cluster file, offline. Exits with 1 if there is an error.

    \b
    rayform check ray_cluster.yaml
    rayform check cluster.yaml --stack prod --json
    """
    from rayform.migrate.check import check_file
    from rayform.spec.findings import dotted
    from rayform.targets import check_offline

    findings = check_file(file, stack, check_offline)
    errors = sum(each.severity == "error" for each in findings)
    if as_json:
        listed = [
            {
                "file": each.file,
                "line": each.line or 1,
                "severity": each.severity,
                "key": dotted(each.key),
                "consequence": each.cause,
                "mend": each.fix or "correct it",
            }
            for each in findings
        ]
        click.echo(json.dumps({"errors": errors, "findings": listed}, indent=2))
    else:
        for each in findings:
            severity = click.style(each.severity, fg="red" if each.severity == "error" else "yellow", bold=True)
            click.echo(
                ": ".join(filter(None, [f"{each.file}:{each.line or 1}", severity, dotted(each.key), each.cause]))
            )
            if each.fix:
                click.echo(f"    fix: {each.fix}")
        click.echo(f"{errors} error(s), {len(findings) - errors} warning(s)")
    raise SystemExit(int(errors > 0))

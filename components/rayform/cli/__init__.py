"""The `rayform` command. Each subcommand has a file, and imports heavy modules only when it runs."""

from typing import Any

import click

from rayform.cli import (
    check,
    config,
    cost,
    cp,
    dashboard,
    demo,
    doctor,
    forward,
    import_,
    init,
    jobs,
    logs,
    notebook,
    render,
    slurm,
    ssh,
    ssh_config,
    status,
    stop,
    submit,
)
from rayform.node.quick_exit import skip_the_last_collection

_COMMANDS = [
    *(demo.demo, init.init, check.check, cost.cost, import_.import_, render.render, doctor.doctor, slurm.slurm),
    *(status.status, submit.submit, jobs.jobs, logs.logs, stop.stop, cp.cp, notebook.notebook),
    *(ssh.ssh, ssh_config.ssh_config, forward.forward, dashboard.dashboard, config.config),
]


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            from rayform.core.errors import LaunchError
            from rayform.spec import SpecError

            if isinstance(error, SpecError | LaunchError):
                raise click.ClickException(str(error)) from None
            raise


@click.group(cls=_Commands, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rayform")
def main() -> None:
    """Ray clusters on plain VMs, as Pulumi code. To deploy, run `pulumi up`."""
    skip_the_last_collection()

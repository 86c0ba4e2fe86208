"""`rayform config`."""

import click

from rayform.cli.selection import Selection, on_a_cluster


@click.command()
@on_a_cluster
def config(selection: Selection) -> None:
    """Write a stack's Ray config, key and token for stock `ray` commands, and print the config's path.

    \b
    ray exec "$(rayform config --stack dev)" 'ray status'
    """
    from rayform.launch.request import LaunchRequest
    from rayform.launch.spending import Spending
    from rayform.launch.workspace import Workspace
    from rayform.targets import AutoscaledTarget, open_fleet, target_named

    saved = selection.saved()
    if not isinstance(target_named(saved.target), AutoscaledTarget):
        raise click.ClickException(f"a {saved.target} cluster has no Ray config; use `rayform ssh` or `rayform submit`")
    request = LaunchRequest.model_validate_json(saved.request)
    workspace = Workspace(request.cluster)
    workspace.write(request, saved.secrets)
    if request.outline.budget.hourly or request.outline.budget.total:  # A head that `ray up` starts needs them.
        Spending(request, saved.secrets, open_fleet(request, saved.secrets)).send()
    click.echo(workspace.config)

"""`rayform dashboard`."""

import click

from rayform.cli.forward import keep_open
from rayform.cli.selection import Selection, on_a_cluster
from rayform.node.paths import USUAL_PORTS


@click.command()
@on_a_cluster
def dashboard(selection: Selection) -> None:
    """Bring Ray's dashboard, and any monitoring, to this machine's loopback.

    \b
    rayform dashboard --stack prod
    """
    head = selection.open().head()
    with head.connection.tunnel({port: USUAL_PORTS[name] for name, port in head.ports.items()}) as tunnel:
        for name, port in head.ports.items():
            click.echo(f"{name}: http://127.0.0.1:{tunnel.ports[port]}")
        click.echo("The dashboard asks for the token: `pulumi stack output auth_token --show-secrets`")
        keep_open(tunnel)

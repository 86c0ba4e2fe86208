"""`rayform ssh-config`."""

import click

from rayform.cli.options import node_option
from rayform.cli.selection import Selection, on_a_cluster


@click.command("ssh-config")
@on_a_cluster
@node_option
@click.option("--host", help="The name to give the entry. By default, the cluster's.")
def ssh_config(selection: Selection, node: str | None, host: str | None) -> None:
    """Print a host entry for plain ssh, rsync and VS Code. It holds until the node is replaced.

    \b
    rayform ssh-config --host ray > ~/.ssh/ray.conf    # and `Include ray.conf` at the top of ~/.ssh/config
    """
    cluster = selection.open()
    settings = cluster.node(node).ssh_settings()
    click.echo(f"Host {host or '-'.join(filter(None, [cluster.name, node]))}")
    for name, value in settings.items():
        click.echo(f"  {name} {value}")

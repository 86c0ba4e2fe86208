"""`rayform forward`."""

import contextlib
import re
from typing import TYPE_CHECKING

import click

from rayform.cli.options import node_option
from rayform.cli.selection import Selection, on_a_cluster

if TYPE_CHECKING:
    from rayform.client.connection import Tunnel


def _port_pair(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", text)
    if not found or not all(0 < int(port) < 2**16 for port in found.groups() if port):
        raise ValueError(f"{text!r} is not a port such as 8000, or a pair such as 9000:8000")
    return int(found[2]), int(found[1] or found[2])


@click.command()
@on_a_cluster
@node_option
@click.argument("ports", metavar="[HERE:]PORT...", type=_port_pair, nargs=-1, required=True)
def forward(selection: Selection, node: str | None, ports: tuple[tuple[int, int], ...]) -> None:
    """Bring ports of the head, or of a worker, to this machine's loopback.

    \b
    rayform forward 8000         # Ray Serve
    rayform forward 9000:6006    # the head's 6006 as 9000 here
    """
    with selection.open().node(node).tunnel(dict(ports)) as tunnel:
        for theirs, liked in ports:
            is_moved = tunnel.ssh and tunnel.ports[theirs] != liked
            click.echo(
                f"{theirs}: http://127.0.0.1:{tunnel.ports[theirs]}" + f" ({liked} is not free here)" * bool(is_moved)
            )
        keep_open(tunnel)


def keep_open(tunnel: "Tunnel") -> None:
    if not tunnel.ssh:
        click.echo("A local cluster needs no tunnel.")
        return
    with contextlib.suppress(KeyboardInterrupt):
        click.echo("Ctrl-C closes the tunnel.")
        tunnel.ssh.wait()
        raise click.ClickException("the connection to the cluster was lost")

"""`rayform dashboard`."""

import contextlib

import click

from rayform.cli.options import stack_option


@click.command()
@stack_option
def dashboard(stack: str | None) -> None:
    """Bring Ray's dashboard, and any monitoring, to this machine's loopback.

    \b
    rayform dashboard --stack prod
    """
    from rayform.cli.saved_cluster import connect

    head = connect(stack)
    with head.tunnel(*head.ports) as (ports, tunnel):
        for name, port in ports.items():
            click.echo(f"{name}: http://127.0.0.1:{port}")
        click.echo("The dashboard asks for the token: `pulumi stack output auth_token --show-secrets`")
        if tunnel:
            click.echo("Ctrl-C closes the tunnel.")
            with contextlib.suppress(KeyboardInterrupt):
                raise SystemExit(tunnel.wait())

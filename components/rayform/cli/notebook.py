"""`rayform notebook`."""

import contextlib
import os
import tempfile
from pathlib import Path

import click

from rayform.cli.selection import Selection, on_a_cluster


@click.command()
@on_a_cluster
@click.option("--port", type=click.IntRange(1, 2**16 - 1), default=8888, show_default=True, help="On this machine.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def notebook(selection: Selection, port: int, no_browser: bool) -> None:
    """Open JupyterLab on the head, in the cluster's environment. It runs until you press Ctrl-C.

    \b
    rayform notebook
    """
    from rayform.client.notebook import open_notebook

    with (
        contextlib.suppress(KeyboardInterrupt),
        open_notebook(selection.open(), port) as (url, server),
        tempfile.TemporaryDirectory() as folder,
    ):
        click.echo(f"JupyterLab: {url}")
        click.echo("Notebooks are saved in the head's home folder. Ctrl-C ends JupyterLab and its kernels.")
        if not no_browser and os.isatty(1):
            # Through a file, as a browser's command line is public.
            page = Path(folder, "jupyter.html")
            page.write_text(f'<meta http-equiv="refresh" content="0;url={url}">')
            click.launch(page.as_uri())
        if server.wait():
            raise click.ClickException("JupyterLab has failed, or the connection to the head was lost")
        click.echo("JupyterLab has ended.")

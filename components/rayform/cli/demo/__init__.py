"""`rayform demo`."""

import click


@click.command()
def demo() -> None:
    """Start a cluster on this machine, run a job on it and destroy it."""
    from rayform.cli.demo.run import run_demo

    run_demo()

import json
import tempfile
from contextlib import closing
from pathlib import Path

import click

from benchmarks import chart, cluster, gcp, offline, recovery, slurm, sweep
from benchmarks.measuring import Bench, Figures

PARTS = {
    "cli": offline.command_line,
    "groups": offline.many_groups,
    "demo": offline.demo,
    "cluster": cluster.compare,
    "heavy": cluster.compare_heavy,
    "recovery": recovery.stalls,
    "slurm": slurm.compare,
    "sweep": sweep.growth,
    "gcp": gcp.growth,
}


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every sample.")
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True, help="Samples for each median.")
@click.option("--boot-delay", type=click.FloatRange(0), default=30, show_default=True, help="Seconds to boot a host.")
@click.option("--only", type=click.Choice(list(PARTS)), multiple=True, help="Run this part alone; may be repeated.")
@click.option("--chart", "chart_file", type=click.Path(path_type=Path), help="Draw the phases of a launch as SVG.")
def main(as_json: bool, runs: int, boot_delay: float, only: tuple[str, ...], chart_file: Path | None) -> None:
    """Measure rayform, and stock Ray beside it, on a simulated cloud. Progress goes to standard error."""
    figures: Figures = {"runs": runs, "boot_delay_s": boot_delay}
    with tempfile.TemporaryDirectory() as folder, closing(Bench(Path(folder), runs, boot_delay)) as bench:
        for name, part in PARTS.items():
            if name in only or not only:
                figures |= part(bench)
    if chart_file and "ready_s" in figures:
        chart_file.write_text(chart.draw(figures))
    rounded = {key: round(value, 3) for key, value in figures.items()}
    if as_json:
        click.echo(json.dumps({"cloud": "simulated", **rounded, "samples": bench.samples}, indent=2))
    else:
        click.echo("\n".join(["The cloud is simulated.", *(f"{key:32}{value:>10g}" for key, value in rounded.items())]))


main(prog_name="benchmarks/run")

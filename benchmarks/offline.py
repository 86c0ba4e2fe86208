"""What needs no cloud: the command line, the program under mocks, and the demo."""

import asyncio
from typing import Any

from benchmarks.measuring import Bench, Figures, output_of
from tests.mocks import Cloud
from tests.rig.paths import REPOSITORY


def command_line(bench: Bench) -> Figures:
    commands = {
        "help_s": ["--help"],
        "check_spec_s": ["check", "ray_configs/tokenize.yaml"],
        "check_ray_file_s": ["check", str(rendered := bench.root / "rendered.yaml")],
    }
    rendered.write_text(output_of(["rayform", "render", "ray_configs/tokenize.yaml"], cwd=REPOSITORY))
    for _ in range(bench.runs):
        for key, arguments in commands.items():
            with bench.timing(key):
                output_of(["rayform", *arguments], cwd=REPOSITORY)
    return bench.medians(*commands)


def many_groups(bench: Bench) -> Figures:
    """Imports are left out, as a fixed cost would flatter the ratio."""
    _run_program(1)
    for _ in range(bench.runs):
        for count in (10, 100):
            with bench.timing(f"groups_{count}_s"):
                _run_program(count)
    figures = bench.medians("groups_10_s", "groups_100_s")
    return figures | {"groups_10x_ratio": figures["groups_100_s"] / figures["groups_10_s"]}


def _run_program(groups: int) -> None:
    from rayform import RayCluster

    spec: dict[str, Any] = {
        "name": "bench",
        "aws": {"region": "us-west-2", "ssh_from": ["192.0.2.1/32"]},
        "head": {"machine": "m6i.large"},
        "workers": {f"group-{index}": {"machine": "c5.large", "max": 2} for index in range(groups)},
    }
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    Cloud().run(lambda: RayCluster("ray", spec).outputs)
    loop.close()


def demo(bench: Bench) -> Figures:
    for _ in range(bench.runs):
        with bench.timing("demo_s"):
            output_of([REPOSITORY / "scripts/demo"])
    return bench.medians("demo_s")

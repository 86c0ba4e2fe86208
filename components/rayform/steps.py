"""Runs the steps of a launcher module through pulumi-command, with no path of this machine in the inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import pulumi
from pulumi_command.local import Command, Logging, run_output

from rayform.deployment import Context
from rayform.launch.look import Sighting

Environment = Mapping[str, pulumi.Input[str]]


@dataclass(frozen=True)
class Steps:
    context: Context
    module: str

    def command(
        self, name: str, options: dict[str, Any], environment: Environment | None = None, **inputs: Any
    ) -> Command:
        """`create`, `update` and `delete` are the names of steps."""
        inputs |= {key: self._line(inputs[key]) for key in ("create", "update", "delete") if key in inputs}
        # By default the last run's output goes into the environment, where too much of it makes destroy fail.
        inputs.setdefault("add_previous_output_in_env", False)
        hidden = pulumi.ResourceOptions(additional_secret_outputs=["environment"])
        opts = pulumi.ResourceOptions.merge(hidden, self.context.options(**options))
        environment = _with_finder(environment)
        return Command(
            f"{self.context.name}-{name}", environment=environment, logging=Logging.STDERR, **inputs, opts=opts
        )

    def look(self, stdin: pulumi.Input[str], environment: Environment | None = None) -> pulumi.Output[str]:
        """The launch id. A command resource never refreshes, but this function runs in every preview and update."""
        result = run_output(
            command=self._line("look"),
            stdin=stdin,
            environment=pulumi.Output.all(**_with_finder(environment)),
            logging=Logging.NONE,
            opts=pulumi.InvokeOptions(parent=self.context.parent),
        )
        # It is empty under Pulumi's mocks.
        sighting = result.stdout.apply(lambda text: Sighting.model_validate_json(text or '{"launch_id": ""}'))
        return pulumi.Output.unsecret(sighting.apply(self.context.announce))

    def _line(self, step: str) -> str:
        # exec, because Pulumi's cancel reaches only its direct child.
        return f'eval "$RAYFORM_FIND_PYTHON"; exec "$python" -P -m {self.module} {step}'


def _with_finder(environment: Environment | None) -> Environment:
    script = (files("rayform.launch") / "find-python.sh").read_text()
    finder = "".join(line for line in script.splitlines(keepends=True) if not line.startswith("#"))
    return {"RAYFORM_FIND_PYTHON": finder, **(environment or {})}

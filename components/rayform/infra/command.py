"""Runs the steps of a launcher module through pulumi-command, with no path of this machine in the inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

import pulumi
from pulumi_command.local import Command, Logging, run_output

from rayform.infra.context import Context
from rayform.launch.drift import DriftReport
from rayform.launch.request import PREVIEW_VARIABLE

Environment = Mapping[str, pulumi.Input[str]]


@dataclass(frozen=True)
class Steps:
    context: Context
    module: str

    def command(
        self,
        name: str,
        options: pulumi.ResourceOptions,
        *,
        stdin: pulumi.Input[str],
        create: str | None = None,
        update: str | None = None,
        delete: str | None = None,
        environment: Environment | None = None,
        triggers: Sequence[object] | None = None,
        gets_last_output: bool = False,
    ) -> Command:
        """Makes a command resource. `create`, `update` and `delete` are the names of steps."""
        hidden = pulumi.ResourceOptions(parent=self.context.parent, additional_secret_outputs=["environment"])
        return Command(
            f"{self.context.name}-{name}",
            create=create and self._line(create),
            update=update and self._line(update),
            delete=delete and self._line(delete),
            stdin=stdin,
            environment=_with_finder(environment),
            triggers=triggers,
            # Pulumi's default is true, and too much output in the environment makes destroy fail.
            add_previous_output_in_env=gets_last_output,
            logging=Logging.STDERR,
            opts=hidden.merge(options),
        )

    def check_drift(
        self, stdin: pulumi.Input[str], environment: Environment | None = None
    ) -> pulumi.Output[DriftReport]:
        """A command resource never refreshes, but this runs in every preview and update."""
        environment = {**(environment or {}), PREVIEW_VARIABLE: "1" * pulumi.runtime.is_dry_run()}
        result = run_output(
            command=self._line("drift"),
            stdin=stdin,
            environment=pulumi.Output.all(**_with_finder(environment)),
            logging=Logging.NONE,
            opts=pulumi.InvokeOptions(parent=self.context.parent),
        )
        # A user who tests their own program with Pulumi's mocks gets no output from it.
        report = result.stdout.apply(lambda text: DriftReport.model_validate_json(text or "{}"))
        return pulumi.Output.unsecret(report.apply(self.context.announce))

    def store(self, text: pulumi.Output[str], options: pulumi.ResourceOptions) -> pulumi.Output[str | None]:
        """Makes a command resource that runs nothing, for `last_applied`."""
        return Command(f"{self.context.name}-last-applied", stdin=text, opts=options).stdin

    def _line(self, step: str) -> str:
        # exec, because Pulumi's cancel reaches only its direct child.
        return f'eval "$RAYFORM_FIND_PYTHON"; exec "$python" -P -m {self.module} {step}'


def _with_finder(environment: Environment | None) -> Environment:
    script = (files("rayform.launch") / "find-python.sh").read_text()
    finder = "".join(line for line in script.splitlines(keepends=True) if not line.startswith("#"))
    return {"RAYFORM_FIND_PYTHON": finder, **(environment or {})}

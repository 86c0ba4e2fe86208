"""The shell commands that set a node up and start Ray. The logic is in the scripts under node/."""

import shlex
from dataclasses import dataclass

from rayform.render.model import TargetConfig
from rayform.render.names import NODE_FOLDER
from rayform.spec import HEAD, ClusterSpec

DEFAULT_PYTHON = "3.11"


def script(name: str, *arguments: str) -> str:
    return " ".join([f"bash {NODE_FOLDER}/{name}", *map(shlex.quote, arguments)])


@dataclass(frozen=True)
class Commands:
    spec: ClusterSpec
    target: TargetConfig
    ray_version: str

    def initialization(self) -> list[str]:
        return [script("prepare-host.sh")] if self.target.own_machines else []

    def setup(self, group: str) -> list[str]:
        commands = [script("environment.sh", group)]
        if self.target.own_machines:
            python = self.spec.software.python or DEFAULT_PYTHON
            packages = [f"ray[default]=={self.ray_version}", *self.target.autoscaler_packages]
            commands.append(script("install.sh", python, *packages))
        return commands

    def start(self, group: str) -> list[str]:
        if group == HEAD:
            options = (
                f"--head {self.target.head_options} --dashboard-host=127.0.0.1"
                " --autoscaling-config=~/ray_bootstrap_config.yaml"
            )
        else:
            options = self.target.worker_options
        # One item, because each runs in a shell of its own and a limit would not carry over.
        return [f". {NODE_FOLDER}/before-start.sh && ray start {options} --disable-usage-stats"]

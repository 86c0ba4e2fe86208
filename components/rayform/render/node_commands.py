"""The shell commands that set a node up and start Ray. The logic is in the scripts under node/setup."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from rayform.core.names import digest
from rayform.core.plan import Contents, NodeType, TargetConfig
from rayform.core.versions import DEFAULT_PYTHON
from rayform.node.paths import SENT_FOLDER
from rayform.spec import HEAD, ClusterSpec, Finding, group_key

SCRATCH = "/scratch"

# Linux allows 128 KiB in one argument, and Ray quotes a command three times on its way into a container.
_MAX_QUOTED_BYTES = 120_000


def quote(text: str) -> str:
    # On the way into a container, Ray replaces every ~/ with the home folder, even inside quotes.
    return shlex.quote(text).replace("~/", "~''/")


def script(name: str, *arguments: str, folder: str = SENT_FOLDER) -> str:
    words = [f"bash {folder}/{name}", *map(quote, arguments)]
    return (" " if sum(map(len, words)) < 110 else " \\\n  ").join(words)


def check_lengths(spec: ClusterSpec) -> Iterator[Finding]:
    for name in spec.groups:
        software = spec.software_of(name)
        lists = {"setup": software.setup, "pip": software.pip, "env": [f"{k}={v}" for k, v in software.env.items()]}
        for key, words in lists.items():
            if len(shlex.quote(shlex.quote(shlex.quote(script("", *words)))).encode()) > _MAX_QUOTED_BYTES:
                where = ("software", key) if getattr(spec.software, key) else group_key(name, key)
                yield Finding(where, "is too long for one ssh command", "move it into a file in the project")


@dataclass(frozen=True)
class Commands:
    spec: ClusterSpec
    cluster: str
    target: TargetConfig
    contents: Contents
    ray_version: str

    def initialization(self, node_type: NodeType) -> list[str]:
        """The commands that run on the machine itself, before any container."""
        machine, software = node_type.machine, self.spec.software_of(node_type.group)
        if not machine:
            return []
        # With containers, Ray keeps the machine's copy of a mount here.
        folder = f"/tmp/ray_tmp_mount/{self.cluster}/{SENT_FOLDER}" if software.image else SENT_FOLDER
        mirror = [software.env.get(name, "") for name in ("UV_INSTALLER_GITHUB_BASE_URL", "UV_ARCHIVE_SHA256")]

        def after_each_boot(folder: str) -> list[str]:
            disks = [self.target.scratch_model] if machine.scratch_gb else []
            commands = [script("scratch.sh", SCRATCH, *disks, folder=folder)]
            if software.image:
                helper = self.target.credential_helper(software.image)
                commands.append(script("docker.sh", software.image, str(machine.gpus), *helper, folder=folder))
            return commands

        market = "spot" if node_type.is_spot else "on-demand"
        at_boot = after_each_boot(".") if node_type.group == HEAD else []
        commands = [
            # First, so that it ends a node on which any of the rest fails.
            script("agent.sh", node_type.group, self.spec.target, market, *at_boot, folder=folder),
            script("prepare-host.sh", node_type.group, *(mirror if any(mirror) else []), folder=folder),
            *after_each_boot(folder),
        ]
        # As one, since Ray opens a new ssh connection for each.
        return [" &&\n".join(commands)]

    def setup(self, node_type: NodeType) -> list[str]:
        """The commands that run where Ray will."""
        software = self.spec.software_of(node_type.group)
        commands = [script("environment.sh", node_type.group, *self._variables(node_type))]
        if software.apt:
            commands.append(script("apt.sh", *software.apt))
        if node_type.machine:
            commands.append(self.python(node_type.group))
            if node_type.group == HEAD:
                commands += self.resolve()
            commands.append(script("install.sh", self._packages(node_type)[0]))
        if self.spec.monitoring and node_type.group == HEAD:
            commands.append(script("monitoring.sh"))
        commands.append(script("files.sh"))
        if software.setup:
            commands.append(script("run-setup.sh", *software.setup))
        return [*commands, *(self.target.head_setup if node_type.group == HEAD else ()), "touch ~/.rayform/set-up"]

    def python(self, group: str) -> str:
        if self.spec.software_of(group).image:
            return script("python.sh", "image", *filter(None, [self.spec.software.python]))
        return script("python.sh", "uv", self.spec.software.python or DEFAULT_PYTHON)

    def resolve(self) -> list[str]:
        """The head's commands that pin each set of packages. A failure names the first group that has the set."""
        commands: dict[str, str] = {}
        for node_type in self.target.node_types:
            name, arguments = self._packages(node_type)
            commands.setdefault(name, f"RAYFORM_BLAME={node_type.group} {script('resolve.sh', name, *arguments)}")
        return list(commands.values())

    def trial_environment(self) -> str:
        """The head's variables, for a trial on another machine."""
        head = next(each for each in self.target.node_types if each.group == HEAD)
        variables = [each for each in self._variables(head) if not each.startswith("RAYFORM_IMAGE=")]
        return script("environment.sh", HEAD, *variables)

    def start(self, is_head: bool) -> list[str]:
        if is_head:
            options = (
                f"--head {self.target.head_options} --dashboard-host=127.0.0.1 --no-monitor"
                " --autoscaling-config=~/ray_bootstrap_config.yaml"
            )
        else:
            options = self.target.worker_options
        # One item, because each runs in a shell of its own and a limit would not carry over.
        start = (
            f"bash {SENT_FOLDER}/check.sh && . {SENT_FOLDER}/before-start.sh && ray start {options}"
            ' --object-spilling-directory="$RAYFORM_SCRATCH/ray-spill" $RAYFORM_START_OPTIONS --disable-usage-stats'
        )
        # The last command starts the autoscaler, with our node provider.
        supervised = f"{start} && python -B {SENT_FOLDER}/supervisor.py start"
        monitor = [f". ~/.rayform/env.sh && setsid --wait python -B {SENT_FOLDER}/monitoring.py"]
        return [supervised, *(monitor if self.spec.monitoring else [])] if is_head else [start]

    def _variables(self, node_type: NodeType) -> list[str]:
        variables = {"RAYFORM_RAY": self.ray_version}
        if machine := node_type.machine:
            variables |= {"RAYFORM_GPUS": str(machine.gpus), "RAYFORM_SCRATCH": SCRATCH}
        if image := self.spec.software_of(node_type.group).image:
            variables["RAYFORM_IMAGE"] = image
        if size := self.spec.groups[node_type.group].object_store_gb:
            variables["RAYFORM_START_OPTIONS"] = f"--object-store-memory={size * 2**30}"
        if self.target.storage_url:
            variables["RAYFORM_STORAGE"] = self.target.storage_url
        if self.spec.software.index:
            variables["UV_INDEX"] = f"private={self.spec.software.index}"
        variables |= self.spec.software_of(node_type.group).env
        return [f"{name}={value}" for name, value in variables.items()]

    def _packages(self, node_type: NodeType) -> tuple[str, list[str]]:
        """A name for the node type's set of packages, and what the head needs to resolve it."""
        assert node_type.machine
        software = self.spec.software_of(node_type.group)
        arguments = [
            node_type.machine.architecture.replace("arm64", "aarch64"),
            f"ray[default]=={self.ray_version}",
            "pip",
            *self.target.autoscaler_packages,
            *software.pip,
            *(f"file:{self.contents.requirements[path]}" for path in software.requirements),
        ]
        return f"packages-{digest(arguments, 8)}", arguments

"""The shell commands that set a node up and start Ray. The logic is in node/setup and node/software."""

import shlex
from dataclasses import astuple, dataclass

from rayform.core.plan import NodeType, TargetConfig
from rayform.node.paths import SENT_FOLDER
from rayform.node.ray_adapter.startup import DAEMON
from rayform.spec import HEAD, ClusterSpec

SCRATCH = "/scratch"


def quote(text: str) -> str:
    # On the way into a container, Ray replaces every ~/ with the home folder, even inside quotes.
    return shlex.quote(text).replace("~/", "~''/")


def script(name: str, *arguments: str, folder: str = SENT_FOLDER) -> str:
    words = [f"bash {folder}/{name}", *map(quote, arguments)]
    return (" " if sum(map(len, words)) < 110 else " \\\n  ").join(words)


def beside_a_container(cluster: str) -> str:
    """Where Ray keeps the machine's copy of the sent folder."""
    return f"/tmp/ray_tmp_mount/{cluster}/{SENT_FOLDER}"


@dataclass(frozen=True)
class Commands:
    spec: ClusterSpec
    cluster: str
    target: TargetConfig

    def initialization(self, node_type: NodeType) -> list[str]:
        """The commands that run on the machine itself, before any container."""
        machine, software = node_type.machine, self.spec.software_of(node_type.group)
        if not machine:
            return []
        folder = beside_a_container(self.cluster) if software.image else SENT_FOLDER
        mirror = [software.env.get(name, "") for name in ("UV_INSTALLER_GITHUB_BASE_URL", "UV_ARCHIVE_SHA256")]
        scratch = ["scratch.sh", SCRATCH, *([self.target.scratch_model] if machine.scratch_gb else [])]
        # What a reboot undoes.
        volatile = [scratch]
        if store := self.spec.groups[node_type.group].object_store_gb:
            volatile.append(["shared-memory.sh", str(machine.shared_memory_mib(store))])
        volatile.append(["mounts.sh", *(word for each in self.target.mounts for word in astuple(each))])
        into_the_container = [["container-mounts.sh"]] * bool(software.image)
        after_boot = volatile + [["container.sh", "start"]] * bool(software.image) + into_the_container
        at_boot = [script(*words, folder=".") for words in after_boot]
        market = "spot" if node_type.is_spot else "on-demand"
        steps = [
            # First, so that it ends a node on which any of the rest fails.
            ["agent.sh", node_type.group, self.spec.target, market, *(at_boot if node_type.group == HEAD else [])],
            ["prepare-host.sh", node_type.group, *(mirror if any(mirror) else [])],
            *volatile,
        ]
        if software.host_setup:
            steps.append(["software.sh", "host", node_type.group])
        if software.image:
            steps.append(
                ["docker.sh", software.image, str(machine.gpus), *self.target.credential_helper(software.image)]
            )
        # As one, since Ray opens a new ssh connection for each.
        return [" &&\n".join(script(*words, folder=folder) for words in steps + into_the_container)]

    def setup(self, node_type: NodeType) -> list[str]:
        """The commands that run where Ray will. What they install is in the config's metadata."""
        commands = [script("software.sh", "set-up", node_type.group)]
        if machine := node_type.machine:  # For check.sh.
            devices = {"gpus": machine.gpus, "tpus": machine.tpus, "efa": node_type.efa_interfaces}
            commands[0] += "".join(f" && echo {count} >~/.rayform/{name}" for name, count in devices.items() if count)
        if node_type.group == HEAD:
            commands += [*[script("monitoring.sh")] * bool(self.spec.monitoring), *self.target.head_setup]
        return commands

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
            f"{script('check.sh', *sorted(self.spec.mounts))} && . {SENT_FOLDER}/before-start.sh && ray start {options}"
            ' --object-spilling-directory="$RAYFORM_SCRATCH/ray-spill" $RAYFORM_START_OPTIONS --disable-usage-stats'
        )
        # The last command starts the autoscaler, with our node provider.
        supervised = f"{start} && python -B {SENT_FOLDER}/supervisor.py start"
        monitor = [f". ~/.rayform/env.sh && {DAEMON}=1 setsid --wait python -B {SENT_FOLDER}/monitoring.py"]
        return [supervised, *(monitor if self.spec.monitoring else [])] if is_head else [start]

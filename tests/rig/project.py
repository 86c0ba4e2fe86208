"""A user's checkout and HOME, on one state backend, driven through the real Pulumi CLI."""

import json
import os
import pty
import re
import select
import shutil
import subprocess
import sys
import textwrap
import time
from importlib.metadata import version
from pathlib import Path

import yaml

from rayform.cli.pulumi_cli import find_pulumi
from tests.rig.paths import DOWNLOADS, HERE, REPOSITORY

_PLUGINS = ("aws", "command", "gcp", "random", "tls")
_PRELUDE = """
import atexit, gc, json, os, ray, socket, subprocess, sys
atexit.register(gc.freeze)
ray.init(namespace="tests", log_to_driver=False)

def on_group(group, function, **options):
    return ray.remote(label_selector={"rayform/group": group}, **options)(function).remote()

def on_each_worker(function, group=None):
    workers = [node for node in ray.nodes() if node["Alive"] and node["Labels"]["rayform/group"] != "head"]
    workers = [node for node in workers if group in (None, node["Labels"]["rayform/group"])]
    task = ray.remote(num_cpus=0)(function)
    return ray.get([task.options(label_selector={"ray.io/node-id": n["NodeID"]}).remote() for n in workers])

@ray.remote(num_cpus=0)
class Trainer:
    def identity(self):
        return [socket.gethostname(), os.getpid()]
"""
_PROBE = """
import pathlib, time
def look():
    def version(name):
        return __import__(name).version if __import__("importlib.util").util.find_spec(name) else None
    return {expression}
ask, answer = pathlib.Path.home() / "{name}.ask", pathlib.Path.home() / "{name}.answer"
ask.with_suffix(".ready").touch()
while True:
    while not ask.exists():
        time.sleep(0.2)
    group = ask.read_text().strip()
    ask.unlink()
    try:  # A new process each time.
        seen = group and [look(), ray.get(on_group(group, look, max_calls=1))]
    except Exception as error:
        seen = repr(error)
    answer.write_text(json.dumps(seen) + "\\n")
    if not group:
        sys.exit(ask.with_suffix(".ready").unlink())
"""


class Project:
    def __init__(self, folder, backend, stack, environment=None, through=()):
        """`through` is the command that runs the user's commands on another host."""
        self.through, self._applied = through, None
        self.folder, self.home, self.backend, self.stack = folder / "project", folder / "home", backend, stack
        self._cloud = environment or {}
        self.home.mkdir(parents=True)
        backend.mkdir(exist_ok=True)
        for name in ("ray_configs", "examples"):
            shutil.copytree(REPOSITORY / name, self.folder / name)
        for path in [*REPOSITORY.glob("Pulumi*.yaml"), REPOSITORY / "__main__.py"]:
            shutil.copy(path, self.folder)
        (self.folder / ".venv").symlink_to(sys.prefix)
        self._install_plugins()
        # As for a user who has not activated the venv.
        path = [each for each in os.get_exec_path() if not each.startswith(sys.prefix)]
        self.environment = {
            "PATH": os.pathsep.join([str(HERE / "bin"), *path]),
            "HOME": str(self.home),
            "PULUMI_HOME": str(self.home / ".pulumi"),
            "LANG": "C.UTF-8",
            "GOGC": "400",  # Pulumi and the providers then spend less of the shared CPU on collecting garbage.
            "PULUMI_BACKEND_URL": backend.as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": "rig",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            **self._cloud,
        }

    def _install_plugins(self):
        for name in _PLUGINS:
            sdk = version(f"pulumi-{name}")
            plugin = self.home / f".pulumi/plugins/resource-{name}-v{sdk}/pulumi-resource-{name}"
            plugin.parent.mkdir(parents=True)
            start = f"import runpy, sys; sys.path.append('{REPOSITORY}'); runpy.run_module('tests.rig.plugins')"
            command = f'{sys.executable} -Pc "{start}" {name} {sdk} "$@"'
            plugin.write_text(f"#!/bin/sh\nXDG_CACHE_HOME={DOWNLOADS.parents[1]} exec {command}\n")
            plugin.chmod(0o755)

    def init(self, spec=None, overrides=None):
        self.pulumi("stack", "init", self.stack)
        self.configure(spec, overrides)
        return self

    def configure(self, spec=None, overrides=None, **settings):
        """`spec` is a path in the project, or the spec itself."""
        path = self.folder / f"Pulumi.{self.stack}.yaml"
        stack = yaml.safe_load(path.read_text())
        config = stack.setdefault("config", {})
        if isinstance(spec, dict):
            (self.folder / "spec.yaml").write_text(yaml.safe_dump(spec))
            spec = "spec.yaml"
        if spec:
            config["rayform:spec"] = spec
        if overrides is not None:
            config["rayform:overrides"] = overrides
        config |= settings
        path.write_text(yaml.safe_dump(stack))

    def on_another_machine(self, folder):
        """A fresh checkout and HOME that share only the committed files and the state."""
        other = Project(folder, self.backend, self.stack, self._cloud)
        shutil.copytree(self.folder, other.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".venv"))
        other.pulumi("stack", "select", self.stack)
        return other

    def start(self, *command, terminal=None, **environment):
        return subprocess.Popen(
            list(map(str, [*self.through, *command])),
            cwd=self.folder,
            env=self.environment | environment,
            stdin=terminal or subprocess.DEVNULL,
            stdout=terminal or subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *command, fails=False, **environment):
        process = self.start(*command, **environment)
        try:
            output, _ = process.communicate(timeout=600)
        finally:
            process.kill()
        assert bool(process.returncode) == fails, f"{command} exited with {process.returncode}:\n{output}"
        return output

    def pulumi(self, *arguments, **options):
        if arguments[0] in ("up", "destroy"):
            self._applied = None
        output = self.run(find_pulumi(), *arguments, "--non-interactive", "--color=never", **options)
        if arguments[0] == "up" and not options.get("fails"):
            self.note_what_is_up()
        return output

    def note_what_is_up(self):
        self._applied = self._configuration()

    def _configuration(self):
        return [yaml.safe_load(path.read_text()) for path in sorted(self.folder.glob("*.yaml"))]

    def forget_what_is_up(self):
        self._applied = None

    def ensure_up(self, spec=None, overrides=None):
        """Gives a test that shares a cluster the state that it starts from, whatever ran before it."""
        self.configure(spec, overrides)
        if self._applied != self._configuration():
            self.up()
        return self

    def up(self, *arguments, **options):
        return self.pulumi("up", "--yes", "--skip-preview", *arguments, **options)

    def refused_up(self, *arguments, **options):
        """An update that must stop before it changes anything, so the next test need not undo it."""
        applied, output = self._applied, self.up(*arguments, fails=True, **options)
        self._applied = applied
        return output

    def preview(self, *arguments, **options):
        return self.pulumi("preview", *arguments, **options)

    def start_up(self):
        self._applied = None
        return self.start(find_pulumi(), "up", "--yes", "--skip-preview", "--non-interactive")

    def destroy_nodes(self, **options):
        """Destroys the cluster and keeps the network and the roles, which are slow to make."""
        (teardown,) = re.findall(r"urn:\S+::ray-teardown", self.pulumi("stack", "--show-urns"))
        return self.pulumi("destroy", "--yes", "--skip-preview", "--target", teardown, "--target-dependents", **options)

    def destroy(self, **options):
        return self.pulumi("destroy", "--yes", "--skip-preview", **options)

    def outputs(self):
        return json.loads(self.pulumi("stack", "output", "--json", "--show-secrets"))

    def rayform(self, *arguments, **options):
        return self.run(Path(sys.prefix, "bin/rayform"), *arguments, **options)

    def start_rayform(self, *arguments, **options):
        return self.start(Path(sys.prefix, "bin/rayform"), *arguments, **options)

    def jobs(self):
        return {job["name"]: job for job in json.loads(self.rayform("jobs", "--json"))}

    def ray(self, command, *arguments, **options):
        """A stock `ray` command on the stack's config."""
        config = self.rayform("config").strip()
        temp = self.home / "tmp"
        shutil.rmtree(temp, ignore_errors=True)
        temp.mkdir()
        ray = Path(sys.prefix, "bin/ray")
        return self.run(ray, command, config, *arguments, TMPDIR=str(temp), RAY_USAGE_STATS_ENABLED="0", **options)

    def python_on_head(self, source):
        """Runs a Ray driver in a shell on the head, and returns the value that it leaves in `result`."""
        program = "\n".join([_PRELUDE, textwrap.dedent(source), "print('RESULT', json.dumps(result))"])
        output = self.rayform("ssh", "--", "python", "-c", program)
        return json.loads(output.split("RESULT ")[1].splitlines()[0])

    def start_work(self, group):
        """Leaves an actor running on the group. Returns what `work` gives for as long as it lives."""
        options = f"'trainer', lifetime='detached', get_if_exists=True, label_selector={{'rayform/group': '{group}'}}"
        return self.python_on_head(f"result = ray.get(Trainer.options(name={options}).remote().identity.remote())")

    def submit(self, name, command):
        """Starts a job, and returns once it is running."""
        self.rayform(
            "ssh", "--", "ray", "job", "submit", "--no-wait", f"--submission-id={name}", "--", *command.split()
        )
        eventually(lambda: self.job(name) != "PENDING")

    def start_probe(self, name, expression, submitted=True):
        """Starts a driver that evaluates the expression here and on a group whenever `probe` asks it to."""
        program = _PRELUDE + _PROBE.format(name=name, expression=expression)
        if submitted:
            self.rayform("ssh", "--", "ray", "job", "submit", "--no-wait", "--", "python", "-c", program)
        else:
            self.start(Path(sys.prefix, "bin/rayform"), "ssh", "--", "python", "-c", program)
        self.rayform("ssh", f"until [ -e ~/{name}.ready ]; do sleep 0.2; done")

    def probe(self, names, group):
        """Returns each driver's two values. The group "" ends the drivers."""
        ask = "echo {group} >~/{0}.draft; mv ~/{0}.draft ~/{0}.ask; "
        wait = "until [ -s ~/{0}.answer ]; do sleep 0.2; done; cat ~/{0}.answer; rm ~/{0}.answer; "
        script = "".join(each.format(name, group=group) for each in (ask, wait) for name in names)
        return [json.loads(line) for line in self.rayform("ssh", script).splitlines()[-len(names) :]]

    def job(self, name):
        """The state that Ray's Jobs API gives."""
        client = "from ray.job_submission import JobSubmissionClient as Client"
        return self.rayform("ssh", "--", "python", "-c", f"{client}; print(Client().get_job_status('{name}'))").split()[
            -1
        ]

    def status(self):
        output, _ = self.start(Path(sys.prefix, "bin/rayform"), "status", "--json").communicate(timeout=200)
        return json.loads(output)

    def rename_stack(self, name):
        self.pulumi("stack", "rename", name)
        self.stack = name

    def work(self):
        return self.python_on_head("result = ray.get(ray.get_actor('trainer').identity.remote(), timeout=30)")


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if result := condition():
            return result
        assert asked < deadline, "the condition was never met"
        # A look that takes long takes CPU time from what it waits for.
        time.sleep(min(3, max(0.25, time.monotonic() - asked)))


class Terminal:
    """A user's terminal, for a command that is started with `terminal=its.device`."""

    def __init__(self):
        self._ours, self.device = pty.openpty()
        self.screen = ""

    def type(self, text):
        os.write(self._ours, text.encode())

    def until(self, pattern, seconds=90):
        while not (found := re.search(pattern, self.screen)):
            assert select.select([self._ours], [], [], seconds)[0], f"{pattern} did not come:\n{self.screen}"
            self.screen += os.read(self._ours, 4096).decode(errors="replace")
        return found

"""Changes to a running local cluster. The tests share it."""

import shutil

import pytest

from rayform.local import processes
from rayform.spec.load import merge
from tests.rig.project import Project, eventually
from tests.rig.wheels import write_wheel

pytestmark = [pytest.mark.local, pytest.mark.extended]

GROUP = {"min": 1, "max": 1, "env": {"VERSION": "1"}}
SPEC = {
    "name": "days",
    "local": {},
    "workers": {"train": GROUP, "other": GROUP},
    "launch_timeout": "3m",
    "idle_timeout": "1h",
}


class Cluster(Project):
    spec = SPEC

    def change(self, **changes):
        self.configure(merge(self.spec, changes))
        return self

    def change_for_good(self, **changes):
        """For a change that no other test minds, which is quicker than undoing it."""
        self.spec = merge(self.spec, changes)
        return self.change()

    def nodes(self):
        return {path.parent.name for path in self.home.glob(".rayform/*/nodes/*/tags.json")}

    def groups_in_ray(self):
        """Ray hands a new actor to any node that it takes for alive, and the actor dies with it."""
        return self.python_on_head("result = sorted(n['Labels']['rayform/group'] for n in ray.nodes() if n['Alive'])")

    def version(self, group):
        return self.python_on_head(f"result = ray.get(on_group('{group}', lambda: os.environ['VERSION']))")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("days")
    cluster = Cluster(folder, folder / "state", "dev").init(SPEC)
    yield cluster
    cluster.destroy()


@pytest.fixture
def cluster(stack):
    return stack.ensure_up(stack.spec)


@pytest.fixture
def work(cluster):
    return cluster.start_work("train")


def test_a_changed_group_is_replaced_and_a_new_one_added_while_the_rest_runs_on(cluster, work):
    before = cluster.nodes()
    cluster.change_for_good(
        workers={"other": {"env": {"VERSION": "2"}, "labels": {"a": "b"}}, "new": {"max": 1, "env": {"VERSION": "3"}}}
    )
    preview = cluster.preview()
    assert "the head and the other groups keep running (groups: other). Whatever is on their disks is lost." in preview
    assert "Nodes are replaced because of: workers.other.labels.\n" in preview
    cluster.up()
    assert [name.split("-")[0] for name in before - cluster.nodes()] == ["other"]
    assert (cluster.version("other"), cluster.version("new"), cluster.work()) == ("2", "3", work)
    cluster.preview("--expect-no-changes")


@pytest.mark.software
def test_packages_change_live_and_one_groups_ray_restarts_on_the_same_node(cluster, tmp_path):
    before, seen = cluster.nodes(), "[version('small'), os.environ.get('RAY_memory_usage_threshold')]"
    write_wheel(tmp_path, "small", "1.0")
    cluster.start_probe("old", seen)
    software = {"pip": "small", "env": {"UV_FIND_LINKS": str(tmp_path), "UV_OFFLINE": "1"}}
    restarting = {"other": {"env": {"RAY_memory_usage_threshold": "0.99"}}}
    output = cluster.change_for_good(software=software, workers=restarting).up()
    assert "Ray restarts on the same machines, which keep their disks (groups: other)." in output
    assert cluster.groups_in_ray().count("other") == 1
    cluster.start_probe("new", seen)
    assert cluster.probe(["old", "new"], "train") == [[[None, None]] * 2, [["1.0", None]] * 2]
    assert [each[1] for each in cluster.probe(["old", "new"], "other")] == [[None, "0.99"], ["1.0", "0.99"]]
    cluster.probe(["old", "new"], "")

    # Ray's own `pip` builds on the job's environment too.
    write_wheel(tmp_path, "extra", "1.0")
    own = {"pip": {"packages": ["extra"], "pip_install_options": ["--no-index", f"--find-links={tmp_path}"]}}
    both = "lambda: __import__('small').version + __import__('extra').version"
    assert cluster.python_on_head(f"result = ray.get(on_group('train', {both}, runtime_env={own}))") == "1.01.0"
    assert cluster.nodes() == before


@pytest.mark.faults
def test_updates_that_would_kill_work_stop_and_list_it(cluster, work):
    before = cluster.nodes()
    for changes in [
        {"workers": {"train": {"env": {"RAY_memory_usage_threshold": "0.99"}}}},
        {"workers": {"train": {"min": 0, "max": 0}}},
        {"head": {"labels": {"a": "b"}}},
        {"name": "renamed"},
        {"shutdown": {"after": "2m"}},
    ]:
        output = cluster.change(**changes).refused_up()
        assert "this update would kill running work:" in output, changes
        assert "actor trainer" in output
        assert cluster.nodes() == before


@pytest.mark.faults
def test_a_renamed_stack_is_stopped_by_running_work_and_its_preview_says_why(cluster, work):
    cluster.rename_stack("staging")
    try:
        preview = cluster.preview()
        assert "because of: the name of the stack, the project or the component. Any nodes of days-dev-" in preview
        assert "actor trainer" in cluster.refused_up()
    finally:
        cluster.rename_stack("dev")
    assert cluster.work() == work


@pytest.mark.faults
def test_a_cluster_that_is_taken_out_of_the_program_is_stopped_by_running_work(cluster, work):
    program = cluster.folder / "__main__.py"
    text = program.read_text()
    program.write_text("")
    try:
        assert "actor trainer" in cluster.up(fails=True)
    finally:
        program.write_text(text)
    assert cluster.work() == work


@pytest.mark.faults
def test_a_secret_override_is_refused_and_reaches_no_file(cluster):
    cluster.pulumi("config", "set", "--secret", "--path", "rayform:overrides.software.env.TOKEN", "hunter2")
    try:
        assert "list its variable in software.secrets" in cluster.refused_up()
        assert "list its variable in software.secrets" in cluster.rayform(
            "render", "spec.yaml", "--stack=dev", fails=True
        )
    finally:
        cluster.pulumi("config", "rm", "rayform:overrides")
    assert not [path for path in cluster.backend.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.mark.faults
def test_ray_comes_back_on_the_same_nodes_after_it_was_stopped(cluster):
    before = cluster.nodes()
    cluster.rayform("ssh", "--", "ray", "stop")
    eventually(lambda: cluster.status()["healthy"])
    assert cluster.nodes() == before


def test_a_lost_head_is_brought_back_and_its_workers_are_not_left_behind(cluster):
    before = cluster.nodes()
    (head,) = cluster.home.glob(".rayform/*/nodes/head-*")
    processes.kill(str(head).__eq__)
    shutil.rmtree(head)
    assert "has no running head" in cluster.change().up()
    assert len(cluster.nodes()) == 3
    assert not before & cluster.nodes()


def test_a_busy_cluster_is_waited_for_and_then_interrupted_and_shuts_down_only_when_idle(cluster, work):
    up = cluster.change(when_busy="wait", workers={"train": None}).start_up()
    while "Waiting for this work to end" not in (line := up.stdout.readline()):
        assert line
    assert cluster.work() == work
    cluster.python_on_head("result = ray.kill(ray.get_actor('trainer'))")
    output, _ = up.communicate(timeout=200)
    assert up.returncode == 0, output
    assert not [name for name in cluster.nodes() if name.startswith("train")]
    assert "train" not in cluster.groups_in_ray()

    cluster.start_work("other")
    before, rebuild = cluster.nodes(), {"head": {"labels": {"a": "b"}}, "workers": {"train": None}}
    cluster.change(when_busy="interrupt", shutdown={"idle": "20s"}, **rebuild).up()
    assert not before & cluster.nodes()

    assert cluster.python_on_head("import time; time.sleep(35); result = len(ray.nodes())") == 2
    eventually(lambda: not cluster.nodes() and not processes.find(lambda node: node.startswith(str(cluster.home))))
    assert cluster.status()["ended"]["because"] == "shutdown.idle has passed"
    assert "has no running head; a cluster is started" in cluster.preview()

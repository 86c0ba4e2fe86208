"""Nodes without containers: one cluster that uses every kind of set-up, and changes it."""

import json
import re

import pytest

from rayform.spec.load import merge
from tests.e2e.test_containers import AWKWARD
from tests.rig.aws_cloud import error, tags
from tests.rig.hosts import LAUNCHER
from tests.rig.iam import checks_for, denied
from tests.rig.project import eventually

pytestmark = [pytest.mark.aws, pytest.mark.software, pytest.mark.extended]

PLACE = "~/my $src's >= dir"
SETUP = ["rig-tool && echo all >> ~/ran", "pip install -q --index-url $UV_DEFAULT_INDEX --trusted-host $HOST by_hand"]


@pytest.fixture(scope="module")
def stack(aws, aws_project, mirror):
    for name in ("floating", "listed", "by_hand", "pinned", "added"):
        mirror.publish(name, "1.0")
    mirror.publish("pinned", "2.0")
    mirror.publish("secret_sauce", "1.0", index="private")
    spec = {
        "name": "software",
        "aws": {"region": "us-west-2", "zones": ["us-west-2a"]},
        "head": {"machine": "m6i.large", "setup": "echo head >> ~/ran"},
        "workers": {
            "main": {
                "machine": ["c5.large", "c5a.large"],
                "spot": {"fallback": True},
                "placement_group": True,
                "min": 2,
                "max": 2,
                "setup": ["echo main $(python -c 'import listed; print(listed.version)') >> ~/ran"],
                "pip": "secret_sauce",
            },
            "late": {"machine": "m6i.large", "max": 1, "object_store_gb": 1},
        },
        "software": {
            "pip": ["floating>=1", "pinned==1.0"],
            "requirements": "requirements.txt",
            "index": f"{mirror.url}/private",
            "env": {"TEXT": AWKWARD, "UV_INDEX_PRIVATE_USERNAME": "me", "HOST": LAUNCHER},
            "secrets": ["UV_INDEX_PRIVATE_PASSWORD"],
            "setup": SETUP,
            "apt": ["rig-tool"],
        },
        "files": {PLACE: "src", "/opt/app/one.txt": "src/a.txt"},
        "launch_timeout": "6m",
    }
    project = aws_project("dev", spec)
    project.spec = spec
    project.pulumi("config", "set", "--secret", "rayform:UV_INDEX_PRIVATE_PASSWORD", mirror.private_password)
    (project.folder / "requirements.txt").write_bytes(b"\xef\xbb\xbflisted  # why\r\n")
    (project.folder / "src").mkdir()
    for name in ("a.txt", "b.txt"):
        (project.folder / "src" / name).write_text("first")

    def no_spot(call):
        if "InstanceMarketOptions.MarketType" in call.parameters:
            return error("InsufficientInstanceCapacity", "There is no Spot capacity available")
        return None

    first_call = len(aws.calls)
    with aws.failing(no_spot):
        project.up()
    project.first_calls = aws.calls[first_call:]
    project.cluster = project.outputs()["cluster_name"]
    yield project
    project.destroy()


def test_workers_launched_together_all_have_everything(stack, hosts):
    facts = stack.python_on_head("""
        def facts():
            import by_hand, floating, platform, resource, secret_sauce
            files = resource.getrlimit(resource.RLIMIT_NOFILE)
            return {
                "python": platform.python_version(),
                "ran": open(os.path.expanduser("~/ran")).read(),
                "text": os.environ["TEXT"],
                "open files": files[0] >= min(65536, files[1]),
                "scratch": os.listdir(os.environ["RAYFORM_SCRATCH"]),
            }
        result = on_each_worker(facts, "main"), open(os.path.expanduser("~/ran")).read()
    """)
    expected = {
        "python": hosts.python_version,
        "ran": "all\nmain 1.0\n",
        "text": AWKWARD,
        "open files": True,
        "scratch": ["ray-spill"],
    }
    assert facts == [[expected] * 2, "all\nhead\n"]


def test_machines_are_tried_in_order_with_on_demand_last(aws, stack):
    launches = [call for call in stack.first_calls if call.action == "RunInstances" and call.source != LAUNCHER]
    tried = [
        (call.parameters["InstanceType"], "InstanceMarketOptions.MarketType" in call.parameters) for call in launches
    ]
    assert list(dict.fromkeys(tried)) == [("c5.large", True), ("c5a.large", True), ("c5.large", False)]
    types = [tags(each)["ray-user-node-type"] for each in aws.instances(stack.cluster)]
    assert [each for each in types if each.startswith("main")] == ["main--c5-large-od"] * 2

    role = stack.outputs()["head_role_arn"].split("/")[-1]
    policy = aws.client("iam").get_role_policy(RoleName=role, PolicyName="rayform")["PolicyDocument"]
    assert denied(policy, [check for call in (launches[0], launches[-1]) for check in checks_for(call, aws)]) == []


def test_running_jobs_keep_their_environment_on_every_node_and_new_ones_get_the_new(aws, stack, mirror):
    """The only test here that changes the cluster. It leaves all that the others look at."""
    machines = {each.id: tags(each)["ray-node-type"] for each in aws.instances(stack.cluster)}
    seen = "[*map(version, ['pinned', 'added', 'floating', 'by_hand']), os.environ['UV_INDEX_PRIVATE_PASSWORD']]"
    old, new = ["1.0", None, "1.0", "1.0", mirror.private_password], ["2.0", "1.0", "1.0", "1.0", "rotated"]
    stack.start_probe("job", seen)
    stack.start_probe("shell", seen, submitted=False)

    mirror.publish("floating", "2.0")
    mirror.private_password = "rotated"
    stack.pulumi("config", "set", "--secret", "rayform:UV_INDEX_PRIVATE_PASSWORD", "rotated")
    software = {"pip": ["floating>=1", "pinned==2.0", "added"], "setup": [*SETUP, "test ! -e /tmp/broken"]}
    stack.configure(merge(stack.spec, {"software": software | {"host_setup": "id -un >/tmp/host"}}))
    worker = next(id_ for id_, kind in machines.items() if kind == "worker")
    aws.hosts.run(worker, "touch /tmp/broken")
    output = stack.up(fails=True)
    assert "running jobs keep the one that they have" in output
    assert f"group main: node {worker}: the setup command `test ! -e /tmp/broken` exited with 1" in output
    assert stack.rayform("ssh", "pinned-version").split()[-1] == "1.0"

    aws.hosts.run(worker, "rm /tmp/broken")
    (stack.folder / "src/a.txt").write_text("second")
    (stack.folder / "src/b.txt").unlink()
    stack.up()
    stack.start_probe("later", seen)
    for group in ("main", "late"):
        assert stack.probe(["job", "shell", "later"], group) == [[old, old], [old, old], [new, new]]
    assert machines.keys() < {each.id for each in aws.instances(stack.cluster)}

    stack.probe(["job", "shell", "later"], "")
    facts = stack.python_on_head(f"""
        def seen():
            folder = os.path.expanduser({json.dumps(PLACE)})
            texts = [open(path).read() for path in (folder + "/a.txt", "/opt/app/one.txt", "/tmp/host")]
            return os.listdir(folder), *texts, open(os.path.expanduser("~/ran")).read().count("all")
        late = [node for node in ray.nodes() if node["Labels"]["rayform/group"] == "late"]
        result = [seen(), *on_each_worker(seen)], late[0]["Resources"]["object_store_memory"]
    """)
    assert facts == [[[["a.txt"], "second", "second", "ubuntu\n", 1]] * 4, 2**30]

    # The late worker's Ray runs from the new one, so nothing there needs the old.
    (late,) = {each.id for each in aws.instances(stack.cluster)} - machines.keys()
    eventually(lambda: len(aws.hosts.run(late, "ls /home/ubuntu/.rayform/venvs").split()) == 1, 90)

    stack.configure(merge(stack.spec, {"software": {"setup": SETUP[1:]}}))
    preview = stack.preview()
    assert re.search("every node is replaced. A command .* cannot be undone in place", preview)
    assert "Nodes are replaced because of: software.host_setup, software.setup." in preview

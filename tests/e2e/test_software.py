"""Nodes without containers: one cluster that uses every kind of set-up."""

import json

import pytest

from tests.e2e.test_containers import AWKWARD
from tests.rig.aws_cloud import error, tags
from tests.rig.hosts import LAUNCHER
from tests.rig.iam import checks_for, denied

pytestmark = [pytest.mark.aws, pytest.mark.extended]

PLACE = "~/my $src's >= dir"


@pytest.fixture(scope="module")
def project(aws, aws_project, mirror):
    mirror.publish("floating", "1.0")
    mirror.publish("listed", "1.0")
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
                "min": 3,
                "max": 3,
                "setup": ["echo main $(python -c 'import listed; print(listed.version)') >> ~/ran"],
                "pip": "secret_sauce",
            },
            "late": {"machine": "m6i.large", "max": 1, "object_store_gb": 1},
        },
        "software": {
            "pip": ["floating>=1"],
            "requirements": "requirements.txt",
            "index": f"{mirror.url}/private",
            "env": {"TEXT": AWKWARD, "UV_INDEX_PRIVATE_USERNAME": "me"},
            "secrets": ["UV_INDEX_PRIVATE_PASSWORD"],
            "apt": ["rig-tool"],
            "setup": ["rig-tool && echo all >> ~/ran"],
        },
        "files": {PLACE: "src", "/opt/app/one.txt": "src/a.txt"},
        "launch_timeout": "6m",
    }
    project = aws_project("dev", spec)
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
    yield project
    project.destroy()


def test_workers_launched_together_all_have_everything(project, hosts):
    facts = project.python_on_head("""
        def facts():
            import floating, platform, resource, secret_sauce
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
    assert facts == [[expected] * 3, "all\nhead\n"]


def test_machines_are_tried_in_order_with_on_demand_last(aws, project):
    launches = [call for call in project.first_calls if call.action == "RunInstances" and call.source != LAUNCHER]
    tried = [
        (call.parameters["InstanceType"], "InstanceMarketOptions.MarketType" in call.parameters) for call in launches
    ]
    assert list(dict.fromkeys(tried)) == [("c5.large", True), ("c5a.large", True), ("c5.large", False)]
    outputs = project.outputs()
    types = [tags(each)["ray-user-node-type"] for each in aws.instances(outputs["cluster_name"])]
    assert [each for each in types if each.startswith("main")] == ["main--c5-large-od"] * 3

    role = outputs["head_role_arn"].split("/")[-1]
    policy = aws.client("iam").get_role_policy(RoleName=role, PolicyName="rayform")["PolicyDocument"]
    assert denied(policy, [check for call in (launches[0], launches[-1]) for check in checks_for(call, aws)]) == []


def test_a_late_worker_gets_the_heads_versions(project, mirror):
    mirror.publish("floating", "2.0")
    late = project.python_on_head("""
        version = ray.get(on_group("late", lambda: __import__("floating").version))
        nodes = [node for node in ray.nodes() if node["Labels"]["rayform/group"] == "late"]
        result = version, [node["Resources"]["object_store_memory"] for node in nodes]
    """)
    assert late == ["1.0", [2**30]]


def test_an_edit_reaches_running_nodes_and_set_up_does_not_run_again(project):
    work = project.start_work("late")
    (project.folder / "src/a.txt").write_text("second")
    (project.folder / "src/b.txt").unlink()
    project.up()
    seen = project.python_on_head(f"""
        def seen():
            folder = os.path.expanduser({json.dumps(PLACE)})
            ran = open(os.path.expanduser("~/ran")).read()
            return os.listdir(folder), open(folder + "/a.txt").read(), open("/opt/app/one.txt").read(), ran.count("all")
        result = [seen(), *on_each_worker(seen)]
    """)
    assert seen == [[["a.txt"], "second", "second", 1]] * 5
    assert project.work() == work

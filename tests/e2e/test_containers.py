"""The two container scenarios, with a real dockerd on each host."""

import pytest

from rayform.core.versions import launcher_ray_version
from tests.rig.iam import Check, denied
from tests.rig.project import eventually

pytestmark = [pytest.mark.aws, pytest.mark.extended]

ECR = "123456789012.dkr.ecr.us-east-2.amazonaws.com"
AWKWARD = """a  b 'c' "d" $HOME `id` >=1 ~/x \\n!é"""
AT_FIRST = {"launch_timeout": "6m"}
AT_LAST = AT_FIRST | {
    "software": {"pip": "small", "image": f"{ECR}/feat-image:2"},
    "head": {"host_setup": "test ! -e /image && echo 1 >/scratch/host"},
}


def test_finetune(aws, aws_project, registry, mirror):
    registry.push("rayproject/ray:2.60.1-py310-cu128", user="ray", python="old-python", ray="2.60.1")
    for package in ("torch", "transformers"):
        mirror.publish(package, "1.0")
    small = {"launch_timeout": "6m", "workers": {"gpu": {"min": 1}}}
    project = aws_project("finetune", "ray_configs/finetune.yaml", small)
    project.configure(**{"aws:region": "eu-west-2"})
    project.up()
    assert project.ray("exec", "python ~/src/gpus.py").count("Tesla T4") == 1

    (project.folder / "examples/finetune/src/new file.txt").write_text(AWKWARD)
    project.up()
    facts = project.python_on_head("""
        def facts():
            import torch, transformers
            shared = os.statvfs("/dev/shm")
            text = open(os.path.expanduser("~/src/new file.txt")).read()
            return sys.version_info[1], torch.version, text, shared.f_blocks * shared.f_frsize >> 20
        result = on_each_worker(facts)
    """)
    assert facts == [[10, "1.0", AWKWARD, 6143]]
    project.destroy()


@pytest.fixture(scope="module")
def stack(aws, aws_project, registry):
    for name in ("feat-image:1", "feat-image:2", "train-image:1"):
        registry.push(f"{ECR}/{name}")
    packages = "opt/python/lib/python3.11/site-packages"
    another_ray = {
        f"{packages}/.wh.ray-{launcher_ray_version()}.dist-info": "",  # This is how a layer removes a folder.
        f"{packages}/ray-2.9.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: ray\nVersion: 2.9.0\n",
        f"{packages}/ray/__init__.py": "__version__ = '2.9.0'",
    }
    registry.push(f"{ECR}/train-image:old", files=another_ray)
    project = aws_project("mixed", "ray_configs/mixed-images.yaml", AT_FIRST)
    project.configure(**{"aws:region": "us-east-2"})
    yield project
    project.destroy()


@pytest.fixture
def mixed(stack):
    return stack.ensure_up(overrides=AT_FIRST)


def end_gpu_workers(aws, project):
    """Another test may have left one, which an update would then have to bring up to date."""
    for each in aws.instances(project.outputs()["cluster_name"]):
        if each.instance_type.startswith("g"):
            aws.client("ec2", "us-east-2").terminate_instances(InstanceIds=[each.id])


@pytest.mark.faults
def test_a_rebooted_heads_container_comes_back_with_its_files(aws, mixed):
    (head,) = [each["instance"] for each in mixed.status()["nodes"] if each["node_type"] == "head"]
    (mixed.folder / "notes").write_text("kept")
    mixed.rayform("cp", "notes", "head:")
    aws.hosts.reboot(head)
    assert eventually(lambda: head in (status := mixed.status())["agents"] and not status["problems"])
    assert mixed.rayform("ssh", "cat ~/notes").split()[-1] == "kept"


def test_a_cpu_task_and_a_gpu_task_each_run_in_their_own_image(mixed):
    images = mixed.python_on_head("""
        read = lambda: open("/image").read()
        result = ray.get([ray.remote(num_cpus=16)(read).remote(), ray.remote(num_gpus=1)(read).remote()])
    """)
    assert images == [f"{ECR}/feat-image:1", f"{ECR}/train-image:1"]


@pytest.mark.faults
def test_an_image_that_does_not_exist_removes_no_node(aws, mixed, https, tmp_path):
    (authority := tmp_path / "authority.pem").write_text(https.certificate)
    before = aws.inventory("us-east-2")
    mixed.configure(overrides=AT_FIRST | {"software": {"image": f"{ECR}/feat-image:typo"}})
    output = mixed.refused_up(REQUESTS_CA_BUNDLE=str(authority))
    assert f"the image {ECR}/feat-image:typo does not exist" in output
    assert aws.inventory("us-east-2") == before


def test_each_role_may_pull_its_own_images_only(aws, mixed):
    pulls = [
        Check("ecr:BatchGetImage", f"arn:aws:ecr:us-east-2:123456789012:repository/{name}")
        for name in ("feat-image", "train-image", "other")
    ]
    for role, allowed in (("head", 1), ("worker", 2)):
        name = mixed.outputs()[f"{role}_role_arn"].split("/")[-1]
        policy = aws.client("iam").get_role_policy(RoleName=name, PolicyName="rayform")["PolicyDocument"]
        assert denied(policy, [Check("ecr:GetAuthorizationToken", "*"), *pulls]) == pulls[allowed:]


@pytest.mark.software
@pytest.mark.training
def test_packages_and_mounts_change_live_and_images_change_on_the_same_machines(aws, mixed, mirror):
    def change(mounts=None, **software):
        mixed.configure(overrides=AT_FIRST | {"software": {"pip": "small", **software}, "mounts": mounts})
        return mixed

    def machines():
        return {each.id for each in aws.instances(name) if not each.instance_type.startswith("g")}

    name, seen = mixed.outputs()["cluster_name"], "[open('/image').read()[-12:], version('small')]"
    end_gpu_workers(aws, mixed)
    mirror.publish("small", "1.0")
    mixed.start_probe("old", seen)
    old, with_package, new = ["feat-image:1", None], ["feat-image:1", "1.0"], ["feat-image:2", "1.0"]
    assert mixed.probe(["old"], "features") == [[old, old]]
    before = machines()

    s3 = aws.client("s3", "us-east-1")
    s3.create_bucket(Bucket="features")
    s3.put_object(Bucket="features", Key="list", Body=b"age")
    change(mounts={"/data": "s3://features"}).up()
    assert mixed.python_on_head("result = on_each_worker(lambda: open('/data/list').read(), 'features')") == ["age"]
    mixed.start_probe("new", seen)
    assert mixed.probe(["old", "new"], "features") == [[old, old], [with_package, with_package]]
    mixed.probe(["old", "new"], "")

    mixed.rayform("ssh", "echo kept >~/notes")
    output = change(image=f"{ECR}/feat-image:2", setup="false").up(fails=True)
    assert "the setup command `false` exited with 1" in output
    assert mixed.rayform("ssh", "cat ~/notes").split()[-1] == "kept"

    mixed.configure(overrides=AT_LAST)
    mixed.up()
    assert mixed.python_on_head("""
        look = lambda: [open("/image").read()[-12:], __import__("small").version]
        result = look(), ray.get(on_group("features", look)), open("/scratch/host").read(), os.path.exists("/data")
    """) == [new, new, "1\n", False]
    assert not any("/data" in aws.hosts.run(each, "cat /proc/mounts") for each in machines())
    assert machines() == before


def test_wrong_nodes_say_why_and_are_not_launched_for_ever(aws, stack, mirror, monkeypatch):
    mirror.publish("small", "1.0")
    mixed, with_gpus = stack.ensure_up(overrides=AT_LAST), aws.files
    monkeypatch.setattr(aws, "files", lambda node: {} if node.instance_type == "g5.xlarge" else with_gpus(node))
    workers = {
        "features": {"env": {"TEXT": AWKWARD}, "run_options": ["-e 'OPTION=a $b'"]},
        "training": {"min": 1, "image": f"{ECR}/train-image:old"},
        "blind": {"machine": "g5.xlarge", "max": 3},
    }
    end_gpu_workers(aws, mixed)
    mixed.configure(overrides=AT_LAST | {"workers": workers})
    output = mixed.up(fails=True)
    assert f"group training: the image has Ray 2.9.0, but the cluster needs {launcher_ray_version()}" in output, output

    name = mixed.outputs()["cluster_name"]
    texts = mixed.python_on_head("""
        Trainer.options(name="waiting", lifetime="detached", label_selector={"rayform/group": "blind"}).remote()
        result = ray.get(on_group("features", lambda: [os.environ["TEXT"], os.environ["OPTION"]]))
    """)
    assert texts == [AWKWARD, "a $b"]
    log = eventually(lambda: "group blind" in (log := mixed.rayform("ssh", "cat ~/.rayform/failures.log")) and log, 180)
    assert log.count("group training: node i-") == 1
    assert "the machine type has 1 GPU(s), but 0 are visible in the container" in log
    eventually(lambda: not [each for each in aws.instances(name) if each.instance_type.startswith("g")])
    mixed.python_on_head("result = ray.kill(ray.get_actor('waiting'))")

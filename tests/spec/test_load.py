import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rayform.spec import ClusterSpec, Document, SpecError, load_spec
from rayform.targets import check_offline
from tests.specs import AWS, LOCAL, problems_of, spec_of


def test_all_mistakes_come_together_with_file_line_and_key(tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_text(
        "name: Train\n"
        "aws: {region: us-west-2}\n"
        "head: {machine: m6i.xlarg}\n"
        "workers:\n"
        "  cpu:\n"
        "    machine: c5.4xlarge\n"
        "    min: 5\n"
        "    max: 4\n"
        "    disk_bg: 10\n"
    )
    assert [problem.removeprefix(f"{path}:")[:72] for problem in problems_of(path)] == [
        "1: name: 'Train' is not a name: use up to 40 lower-case letters and digi",
        "9: workers.cpu.disk_bg: unknown key; did you mean disk_gb?",
        "7: workers.cpu.min: 5 is more than max (4); lower it, or raise max",
        "3: head.machine: 'm6i.xlarg' is not a known EC2 type; did you mean m6i.x",
    ]


def test_a_mistake_in_an_override_names_the_stack_file(tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_text("name: a\nlocal:\nworkers:\n  cpu: {max: 1, labls: {}}\n")
    document = Document.read(path).overridden({"workers": {"cpu": {"min": "x"}, "new": {}}}, "Pulumi.dev.yaml")
    with pytest.raises(SpecError) as caught:
        load_spec(document)
    assert {problem.key[1:]: str(problem).split(": ")[0] for problem in caught.value.findings} == {
        ("cpu", "labls"): f"{path}:4",
        ("cpu", "min"): "Pulumi.dev.yaml",
        ("new", "max"): "Pulumi.dev.yaml",
    }


def test_overrides_merge_mappings_replace_lists_and_remove_with_null():
    base = AWS | {"buckets": {"read": ["aaa", "bbb"]}, "workers": AWS["workers"] | {"old": {"max": 1}}}
    spec = spec_of(base, workers={"cpu": {"min": 2}, "old": None}, buckets={"read": ["ccc"]})
    assert {name: (group.min, group.max) for name, group in spec.workers.items()} == {"cpu": (2, 4)}
    assert spec.buckets.read == ("ccc",)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"aws": None}, "names no target"),
        ({"local": {}}, "local: a spec has one target"),
        ({"workers": None}, "workers: no node would run tasks"),
        ({"workers": {"head": {"machine": "c5.large", "max": 1}}}, "workers.head: this name belongs to the head"),
        ({"workers": {"cpu": {"max": True}}}, "workers.cpu.max: must be a number"),
        ({"workers": {"cpu": {"max": -1}}}, "workers.cpu.max: must be greater than or equal to 0"),
        ({"workers": {"cpu": {"spot": "cheap"}}}, "workers.cpu.spot: must be true, false or a mapping"),
        ({"workers": {"cpu": {"spot": {"price": 1}}}}, "workers.cpu.spot.price: unknown key; did you mean max_price?"),
        ({"workers": {"cpu": {"machine": None}}}, "workers.cpu.machine: is required"),
        ({"software": {"python": 3.10}}, "software.python: was read as 3.1"),
        ({"idle_timeout": 5}, "idle_timeout: must be a time with its unit"),
        ({"buckets": {"read": ["My Bucket"]}}, "buckets.read[0]: 'My Bucket' is not a bucket name"),
        ({"aws": {"region": "us-west-2a"}}, "aws.region: 'us-west-2a' is not a region"),
        ({"aws": {"zones": ["us-east-1a"]}}, "aws.zones[0]: us-east-1a is not in us-west-2"),
        ({"aws": {"ssh_from": ["0.0.0.0/0"]}}, "aws.ssh_from[0]: 0.0.0.0/0 would open SSH to the internet"),
        ({"aws": {"tags": {"Name": "x"}}}, "aws.tags.Name: is reserved"),
        ({"aws": {"network": {"cidr": "10.0.0.1/16"}}}, "has host bits set"),
        ({"aws": {"network": {"subnets": ["subnet-0000000a"], "private": True}}}, "private: has no effect"),
        ({"aws": {"identity": {"head_profile": "a", "worker_profile": "b"}}, "buckets": {"read": "aaa"}}, "no effect"),
        ({"head": {"node_config": {"InstanceType": "x"}}}, "is rayform's to set; use machine"),
        ({"head": {"machine": "mac2.metal"}}, "does not run Linux"),
    ],
)
def test_one_mistake_gives_one_message(changes, message):
    (problem,) = problems_of(**changes)
    assert message in problem


def test_the_local_target_refuses_what_it_would_ignore():
    assert len(problems_of(LOCAL, workers={"cpu": {"spot": True, "machine": "any"}}, buckets={"read": "aaa"})) == 2


KEYS = st.sampled_from([*ClusterSpec.model_fields, "region", "machine", "max", "spot", "cpu", "network", "labels"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_override_gives_a_spec_or_a_spec_error(overrides):
    with contextlib.suppress(SpecError):
        assert load_spec(Document(AWS).overridden(overrides, "overrides"), check_offline).targets

from dataclasses import replace

import pytest

from rayform.core.causes import causes, settings_of
from rayform.core.changes import Effect, classify
from rayform.core.fingerprint import fingerprint, non_default_values
from rayform.core.names import group_id
from rayform.core.versions import launcher_ray_version
from rayform.node.messages import Fingerprint
from rayform.node.software.recipe import Applied
from rayform.spec.cluster import MAX_GROUPS
from rayform.spec.load import merge
from tests.specs import AWS, LOCAL, SLURM, checked, config_of, outline_of

RAY, ALL = launcher_ray_version(), ["cpu", "gpu", "head"]
TWO = merge(AWS, {"workers": {"gpu": {"machine": "g5.xlarge", "max": 1}}})


def digests(source=TWO, files=None, secrets=None, **changes):
    spec, contents = checked(source, changes)
    made = fingerprint(spec, non_default_values(spec), replace(contents, files=files or {}), secrets or {})
    return outline_of(spec, made).model_copy(update={"rays": contents.versions.rays})


def classified(old, new, ray=RAY, can_switch=True):
    """Through the head's tags and its record."""
    return classify(
        Fingerprint.from_tags(old.fingerprint.to_tags()), new, Applied(ray, old.fingerprint.software, can_switch)
    )


def change_between(old, new):
    change = classified(old, new)
    return change.effect, sorted(change.stale | change.restarted) + ["removed"] * change.removed


@pytest.mark.parametrize(
    ("changes", "effect", "groups"),
    [
        ({}, Effect.NONE, []),
        ({"workers": {"cpu": {"disk_gb": 100}}, "launch": True}, Effect.NONE, []),
        ({"workers": {"cpu": {"min": 1, "max": 9}}, "idle_timeout": "1h"}, Effect.LIVE, []),
        ({"buckets": {"read": "corpus"}, "aws": {"ssh_from": "10.0.0.0/8", "tags": {"a": "b"}}}, Effect.LIVE, []),
        ({"files": {"~/src": "edited"}}, Effect.LIVE, []),
        ({"workers": {"new": {"machine": "c5.large", "max": 1}}}, Effect.LIVE, []),
        ({"workers": {"cpu": {"machine": "c5.large"}}}, Effect.GROUPS, ["cpu"]),
        ({"workers": {"cpu": {"disk_gb": 200}, "gpu": None}}, Effect.GROUPS, ["cpu", "removed"]),
        ({"workers": {"gpu": {"pip": "torch"}}}, Effect.ENVIRONMENT, []),
        ({"mounts": {"/data": "s3://corpus"}, "workers": {"gpu": {"fast_network": False}}}, Effect.ENVIRONMENT, []),
        ({"software": {"env": {"A": "b", "RAY_DEDUP_LOGS": "0"}, "apt": "git", "setup": "a"}}, Effect.ENVIRONMENT, []),
        ({"secrets": {"HF_TOKEN": "new"}}, Effect.ENVIRONMENT, []),
        ({"workers": {"gpu": {"env": {"RAY_memory_usage_threshold": "0.9"}}}}, Effect.RESTART, ["gpu"]),
        ({"head": {"env": {"PYTHONPATH": "/src"}}}, Effect.RESTART, ALL),
        ({"software": {"python": "3.12"}}, Effect.RESTART, ALL),
        ({"software": {"ray": "2.55"}}, Effect.RESTART, ALL),
        ({"software": {"ray": RAY}}, Effect.LIVE, []),
        ({"aws": {"identity": {"worker_profile": "mine"}}}, Effect.GROUPS, ["cpu", "gpu"]),
        ({"head": {"machine": "c5.large"}}, Effect.REBUILD, []),
        ({"aws": {"image_revision": 2}}, Effect.REBUILD, []),
        ({"software": {"image": "own:1"}}, Effect.REBUILD, []),
        ({"storage": True}, Effect.REBUILD, []),
        ({"storage": False}, Effect.NONE, []),
        ({"name": "other"}, Effect.REPLACE, []),
        ({"aws": {"region": "us-east-1"}}, Effect.REPLACE, []),
        ({"aws": {"zones": "us-west-2a"}}, Effect.REPLACE, []),
        ({"aws": {"network": {"private": True}}}, Effect.REPLACE, []),
    ],
)
def test_the_table(changes, effect, groups):
    assert change_between(digests(), digests(**changes)) == (effect, groups)


@pytest.mark.software
@pytest.mark.parametrize(
    ("key", "new", "on_the_machine", "in_a_container"),
    [
        ("setup", ["a", "c", "b"], "environment", "environment"),
        ("setup", ["b", "a"], "machine", "container"),
        ("setup", ["a"], "machine", "container"),
        ("apt", ["jq", "git"], "environment", "environment"),
        ("apt", [], "restart", "container"),
        ("host_setup", ["a", "b"], "environment", "container"),
        ("host_setup", ["b"], "machine", "machine"),
    ],
)
def test_what_has_run_on_a_node_is_added_to_live_and_undone_in_the_least_way(key, new, on_the_machine, in_a_container):
    for image, expected in ((None, on_the_machine), ("own:1", in_a_container)):
        before = {"setup": ["a", "b"], "apt": ["git"], "host_setup": ["a"]}
        old, wanted = (
            digests(software={"image": image}, workers={"gpu": own}) for own in (before, before | {key: new})
        )
        change = classified(old, wanted)
        needs = {"machine": change.stale, "container": change.new_containers, "restart": change.restarted}
        assert next(((need, set(groups)) for need, groups in needs.items() if groups), ("environment", {"gpu"})) == (
            expected,
            {"gpu"},
        )


@pytest.mark.software
def test_a_cluster_keeps_its_ray_under_a_new_launcher_unless_the_spec_rules_it_out():
    assert classified(digests(), digests(), ray="2.58.0").effect is Effect.NONE
    assert classified(digests(), digests(software={"pip": "ray>=2.55"}), ray="2.58.0").effect is Effect.ENVIRONMENT
    assert classified(digests(), digests(software={"pip": "ray>=2.59"}), ray="2.58.0").effect is Effect.RESTART


@pytest.mark.software
def test_a_ray_that_an_earlier_release_started_is_restarted_for_a_new_package_and_not_for_a_new_group():
    package, group = digests(software={"pip": "six"}), digests(workers={"new": {"machine": "c5.large", "max": 1}})
    effects = [classified(digests(), new, can_switch=False).effect for new in (package, group)]
    assert effects == [Effect.RESTART, Effect.LIVE]


def twins(**machines):
    """Two groups whose names give one id."""
    names = {"first": "train_0", "second": "train-3"}
    return digests(workers={names[which]: {"machine": machine, "max": 1} for which, machine in machines.items()})


@pytest.mark.faults
def test_groups_whose_ids_collide_are_told_apart():
    assert group_id("train_0") == group_id("train-3")
    both, alone = twins(first="c5.large", second="m5.large"), twins(first="c5.large")
    assert change_between(both, twins(first="r5.large", second="m5.large")) == (Effect.GROUPS, ["train_0"])
    assert change_between(both, twins(first="c5.large", second="r5.large")) == (Effect.GROUPS, ["train-3"])
    assert change_between(both, twins(first="m5.large", second="c5.large")) == (Effect.GROUPS, ["train-3", "train_0"])
    assert change_between(both, alone) == (Effect.GROUPS, ["removed"])
    assert "train_0" not in change_between(alone, both)[1]


@pytest.mark.faults
@pytest.mark.parametrize(
    ("before", "written"),
    [({}, "3.11"), ({"image": f"rayproject/ray:{launcher_ray_version()}-py312"}, "3.12"), ({"pip": "six"}, "3.11")],
)
def test_writing_out_the_python_that_nodes_have_anyway_replaces_none(before, written):
    without, with_it = digests(software=before), digests(software=before | {"python": written})
    assert change_between(without, with_it) == change_between(with_it, without) == (Effect.LIVE, [])


@pytest.mark.parametrize(
    ("wanted", "stored"),
    [
        (digests(AWS, software={"python": "3.11"}), "db5ef926d8c8c4fc71981b22"),
        (twins(first="c5.large", second="m5.large"), "db5ef19fa717c4fc7ee8cd1324ca61e4489777c1fdcc8dda"),
    ],
)
def test_a_head_that_format_1_tagged_is_up_to_date(wanted, stored):
    tags = wanted.fingerprint.to_tags()
    running = Fingerprint.from_tags(tags | {"rayform-groups-0": stored})
    assert classify(running, wanted).effect is Effect.LIVE


@pytest.mark.faults
@pytest.mark.parametrize(
    ("source", "changes", "named"),
    [
        (TWO, {"idle_timeout": "1h", "software": {"python": "3.11"}}, []),
        (TWO, {"workers": {"cpu": {"disk_gb": 200, "max": 9}, "gpu": None}}, ["workers.cpu.disk_gb", "workers.gpu"]),
        (TWO, {"workers": {"new": {"machine": "c5.large", "max": 1}}, "software": {"apt": "git", "pip": "six"}}, []),
        (merge(TWO, {"software": {"setup": "a"}}), {"software": {"setup": "b"}}, ["software.setup"]),
        (TWO, {"software": {"python": "3.12", "env": {"A": "b"}}}, ["restart: the version of Python"]),
        (TWO, {"aws": {"network": {"private": True}, "tags": {"a": "b"}}}, ["aws.network.private"]),
        (SLURM, {"monitoring": True, "slurm": {"nodes": 3}}, ["slurm.nodes"]),
    ],
)
def test_the_keys_that_replace_nodes_are_named(source, changes, named):
    old, new = (
        settings_of(spec, non_default_values(spec), contents, {})
        for spec, contents in (checked(source, {}), checked(source, changes))
    )
    replacing, restarting = causes(old, new)
    assert replacing + [f"restart: {each}" for each in restarting] == named


def test_the_most_groups_fit_in_the_heads_tags_and_come_back():
    many = digests(LOCAL, workers={"cpu": None} | {f"g{n}": {"max": 1} for n in range(MAX_GROUPS)}).fingerprint
    tags = many.to_tags()
    assert len(tags) <= 32
    assert max(map(len, tags.values())) <= 63
    assert Fingerprint.from_tags(tags).groups == many.groups


def test_shutdown_is_off_unless_asked_for():
    assert config_of()["metadata"]["rayform"]["shutdown"] == {"idle": None, "after": None}


@pytest.mark.training
@pytest.mark.parametrize("mounts", [None, {"/data": "s3://other"}, {"/data": {"bucket": "s3://corpus", "write": True}}])
def test_a_mount_that_goes_or_changes_restarts_ray_on_the_same_machines(mounts):
    assert change_between(digests(mounts={"/data": "s3://corpus"}), digests(mounts=mounts)) == (Effect.RESTART, ALL)

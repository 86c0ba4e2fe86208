import typing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from rayform.core.changes import Effect, classify
from rayform.core.fingerprint import fingerprint, non_default_values
from rayform.core.names import group_id
from rayform.core.plan import Contents
from rayform.node.messages import Fingerprint
from rayform.spec import ClusterSpec
from rayform.spec.cluster import MAX_GROUPS
from rayform.spec.load import merge
from tests.specs import AWS, GCP, LOCAL, config_of, spec_of

TWO = merge(AWS, {"workers": {"gpu": {"machine": "g5.xlarge", "max": 1}}})


def digests(source=TWO, contents=None, ray="2.61.0", secrets=None, **changes):
    spec = spec_of(source, **changes)
    return fingerprint(non_default_values(spec), spec.target, contents or Contents(), ray, secrets or {})


@pytest.mark.parametrize(
    ("changes", "effect", "groups"),
    [
        ({}, Effect.NONE, []),
        ({"workers": {"cpu": {"disk_gb": 100}}, "launch": True}, Effect.NONE, []),
        ({"workers": {"cpu": {"min": 1, "max": 9}}, "idle_timeout": "1h"}, Effect.LIVE, []),
        ({"buckets": {"read": "corpus"}, "aws": {"ssh_from": "10.0.0.0/8", "tags": {"a": "b"}}}, Effect.LIVE, []),
        ({"contents": Contents(files={"~/src": "edited"})}, Effect.LIVE, []),
        ({"workers": {"new": {"machine": "c5.large", "max": 1}}}, Effect.LIVE, []),
        ({"workers": {"cpu": {"machine": "c5.large"}}}, Effect.GROUPS, ["cpu"]),
        ({"workers": {"cpu": {"disk_gb": 200}, "gpu": None}}, Effect.GROUPS, ["cpu", "gpu"]),
        ({"workers": {"gpu": {"pip": "torch"}}}, Effect.GROUPS, ["gpu"]),
        ({"aws": {"identity": {"worker_profile": "mine"}}}, Effect.GROUPS, ["cpu", "gpu"]),
        ({"head": {"machine": "c5.large"}}, Effect.REBUILD, []),
        ({"aws": {"image_revision": 2}}, Effect.REBUILD, []),
        ({"software": {"python": "3.12"}}, Effect.REBUILD, []),
        ({"storage": True}, Effect.REBUILD, []),
        ({"storage": False}, Effect.NONE, []),
        ({"ray": "2.62.0"}, Effect.REBUILD, []),
        ({"secrets": {"HF_TOKEN": "new"}}, Effect.REBUILD, []),
        ({"name": "other"}, Effect.REPLACE, []),
        ({"aws": {"region": "us-east-1"}}, Effect.REPLACE, []),
        ({"aws": {"zones": "us-west-2a"}}, Effect.REPLACE, []),
        ({"aws": {"network": {"private": True}}}, Effect.REPLACE, []),
    ],
)
def test_the_table(changes, effect, groups):
    change = classify(digests(), digests(**changes))
    assert (change.effect, change.stale) == (effect, set(map(group_id, groups)))


def leaves(model, path=()):
    for name, field in model.model_fields.items():
        is_mapping = typing.get_origin(field.annotation) is dict
        inner = [
            each
            for each in (field.annotation, *typing.get_args(field.annotation))
            if isinstance(each, type) and issubclass(each, BaseModel)
        ]
        if inner:
            yield from leaves(inner[0], (*path, name, "cpu") if is_mapping else (*path, name))
        else:
            yield (*path, name)


@pytest.mark.parametrize("source", [AWS, GCP, LOCAL], ids=["aws", "gcp", "local"])
@given(st.text(min_size=1).map(lambda text: f"new {text}"))
def test_no_field_can_change_without_an_effect(source, text):
    spec, contents = spec_of(source), Contents(requirement_lines={letter: {} for letter in text})
    old = fingerprint(non_default_values(spec), spec.target, contents, "2.61.0", {})
    for path in leaves(ClusterSpec):
        patch = text
        for key in reversed(path):
            patch = {key: patch}
        new = fingerprint(merge(non_default_values(spec), patch), spec.target, contents, "2.61.0", {})
        effect = classify(old, new).effect
        shapes_nodes = path[0] in ("head", "workers", "software") and path[-1] not in ("min", "max", "allow_spot")
        assert effect is not Effect.NONE, path
        assert not shapes_nodes or effect is not Effect.LIVE, path


def test_the_most_groups_fit_in_the_heads_tags_and_come_back():
    many = digests(LOCAL, workers={"cpu": None} | {f"g{n}": {"max": 1} for n in range(MAX_GROUPS)})
    tags = many.to_tags()
    assert len(tags) <= 32
    assert max(map(len, tags.values())) <= 63
    assert Fingerprint.from_tags(tags) == many


def test_shutdown_is_off_unless_asked_for():
    assert config_of()["metadata"]["rayform"]["shutdown"] == {"idle": None, "after": None}

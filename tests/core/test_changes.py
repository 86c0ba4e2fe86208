import pytest

from rayform.core.changes import Effect, classify
from rayform.core.fingerprint import fingerprint, non_default_values
from rayform.core.names import group_id
from rayform.core.plan import Contents
from rayform.node.messages import Fingerprint
from rayform.spec.cluster import MAX_GROUPS
from rayform.spec.load import merge
from tests.specs import AWS, LOCAL, config_of, spec_of

TWO = merge(AWS, {"workers": {"gpu": {"machine": "g5.xlarge", "max": 1}}})


def digests(source=TWO, contents=None, ray="2.61.0", secrets=None, **changes):
    spec = spec_of(source, **changes)
    return fingerprint(spec, non_default_values(spec), contents or Contents(), ray, secrets or {})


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


def test_the_most_groups_fit_in_the_heads_tags_and_come_back():
    many = digests(LOCAL, workers={"cpu": None} | {f"g{n}": {"max": 1} for n in range(MAX_GROUPS)})
    tags = many.to_tags()
    assert len(tags) <= 32
    assert max(map(len, tags.values())) <= 63
    assert Fingerprint.from_tags(tags) == many


def test_shutdown_is_off_unless_asked_for():
    assert config_of()["metadata"]["rayform"]["shutdown"] == {"idle": None, "after": None}

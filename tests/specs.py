"""Shorthands for building specs and configs in tests."""

import pytest

from rayform.render.config import ray_config
from rayform.spec import Document, SpecError, load_spec
from rayform.spec.load import merge
from rayform.targets import check_offline, config_module
from tests.rig.paths import REPOSITORY

SHIPPED = sorted((REPOSITORY / "ray_configs").glob("*.yaml"))
AWS = {
    "name": "train",
    "aws": {"region": "us-west-2"},
    "head": {"machine": "m6i.xlarge"},
    "workers": {"cpu": {"machine": "c5.4xlarge", "max": 4}},
}
LOCAL = {"name": "train", "local": {}, "workers": {"cpu": {"max": 1}}}


def spec_of(source=AWS, **changes):
    document = Document(source) if isinstance(source, dict) else Document.read(source)
    return load_spec(document.overridden(changes, "overrides"), check_offline)


def config_of(source=AWS, **changes):
    spec = spec_of(source, **changes)
    return ray_config(spec, "train-dev", config_module(spec.target).example(spec, "train-dev"), "2.61.0")


def problems_of(source=AWS, **changes):
    with pytest.raises(SpecError) as caught:
        spec_of(merge(source, changes) if isinstance(source, dict) else source)
    return [str(problem) for problem in caught.value.problems]

"""Shorthands for building specs and configs in tests."""

import pytest

from rayform.checks import checked_spec
from rayform.project import Project
from rayform.render.config import example_config
from rayform.spec import Document, SpecError
from rayform.spec.load import merge
from rayform.targets import config_module
from tests.rig.paths import REPOSITORY

SHIPPED = sorted((REPOSITORY / "ray_configs").glob("*.yaml"))
AWS = {
    "name": "train",
    "aws": {"region": "us-west-2"},
    "head": {"machine": "m6i.xlarge"},
    "workers": {"cpu": {"machine": "c5.4xlarge", "max": 4}},
}
GCP = {
    "name": "train",
    "gcp": {"project": "my-project", "zone": "us-east1-c"},
    "head": {"machine": "n2-standard-4"},
    "workers": {"cpu": {"machine": "n1-standard-8", "max": 4}},
}
LOCAL = {"name": "train", "local": {}, "workers": {"cpu": {"max": 1}}}


def checked(source, changes, root=REPOSITORY):
    document = Document(source) if isinstance(source, dict) else Document.read(source)
    return checked_spec(document.overridden(changes, "overrides"), Project(root))


def spec_of(source=AWS, **changes):
    return checked(source, changes)[0]


def config_of(source=AWS, root=REPOSITORY, **changes):
    spec, contents = checked(source, changes, root)
    return example_config(spec, "train-dev", config_module(spec.target).example(spec, "train-dev"), contents, "2.61.0")


def problems_of(source=AWS, root=REPOSITORY, **changes):
    with pytest.raises(SpecError) as caught:
        checked(merge(source, changes) if isinstance(source, dict) else source, {}, root)
    return [str(problem) for problem in caught.value.problems]

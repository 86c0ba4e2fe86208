"""Shorthands for building specs and configs in tests."""

import pytest
import yaml

from rayform.core.cost import group_limits
from rayform.node.messages import Outline
from rayform.project import Project
from rayform.project.load import checked_spec
from rayform.spec import Document, SpecError
from rayform.spec.load import merge
from rayform.targets import check_offline, target_named
from tests.rig.paths import REPOSITORY

SHIPPED = sorted((REPOSITORY / "ray_configs").glob("*.yaml"))
ON_SLURM = [path for path in SHIPPED if path.stem.startswith("alps")]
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
SLURM = {"name": "train", "slurm": {"nodes": 2}}
LOCAL = {"name": "train", "local": {}, "workers": {"cpu": {"max": 1}}}


def checked(source, changes, root=REPOSITORY):
    document = Document(source) if isinstance(source, dict) else Document.read(source)
    return checked_spec(document.overridden(changes, "overrides"), Project(root), check_offline)


def spec_of(source=AWS, **changes):
    return checked(source, changes)[0]


def rendered(source=AWS, root=REPOSITORY, **changes):
    spec, contents = checked(source, changes, root)
    return target_named(spec.target).render(spec, "train-dev", contents)


def config_of(source=AWS, root=REPOSITORY, **changes):
    return yaml.safe_load(rendered(source, root, **changes))


def problems_of(source=AWS, root=REPOSITORY, **changes):
    with pytest.raises(SpecError) as caught:
        checked(merge(source, changes) if isinstance(source, dict) else source, {}, root)
    return [str(problem) for problem in caught.value.findings]


def outline_of(spec, fingerprint):
    return Outline(groups=group_limits(spec), fingerprint=fingerprint)

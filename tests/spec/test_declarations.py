"""Every key says what changing it does and which targets take it, and the digests follow what it says."""

import typing
from typing import Annotated

import pytest

from rayform.core.changes import Effect, classify
from rayform.core.fingerprint import fingerprint, non_default_values
from rayform.core.plan import Contents
from rayform.spec import ClusterSpec
from rayform.spec.declarations import ALL, SOFTWARE, OnChange, declaration
from rayform.spec.load import merge, models_in
from rayform.spec.values import Model
from tests.specs import AWS, GCP, LOCAL, outline_of, spec_of


def keys(model, path=()):
    """Yields each key's path, with the declarations from the top level down to it."""
    for name, field in model.model_fields.items():
        own = declaration(model, name)
        yield (*path, name), [own]
        for inner in models_in(field.annotation):
            below = (*path, name, "cpu") if typing.get_origin(field.annotation) is dict else (*path, name)
            yield from ((key, [own, *more]) for key, more in keys(inner, below))


def effect_of(chain):
    return next((each.on_change for each in chain if each.on_change is not OnChange.PER_KEY), OnChange.PER_KEY)


def test_every_key_declares_both_and_none_contradicts_the_value_that_it_is_part_of():
    found = list(keys(ClusterSpec))
    assert len(found) > 100
    differing = {
        (effect_of(chain), chain[-1].on_change) for _, chain in found if chain[-1].on_change is not effect_of(chain)
    }
    assert differing == {(OnChange.RESTART_IF_REMOVED, OnChange.RESTART)}, "only a changed mount counts as removed"


@pytest.mark.parametrize("given", [(), (OnChange.LIVE,), (ALL,)])
def test_a_key_that_leaves_one_out_is_an_error(given):
    class Section(Model):
        new: Annotated[int, "", *given] = 0

    with pytest.raises(TypeError, match=r"Section\.new must declare"):
        declaration(Section, "new")


@pytest.mark.parametrize("source", [AWS, GCP, LOCAL], ids=["aws", "gcp", "local"])
def test_changing_a_key_does_what_it_declares(source):
    spec, contents = spec_of(source), Contents(requirement_lines={})
    values = non_default_values(spec)
    old = fingerprint(spec, values, contents, {})
    expected = {
        OnChange.LIVE: Effect.LIVE,
        OnChange.WORKERS: Effect.GROUPS,
        OnChange.CLUSTER: Effect.REPLACE,
    }
    for path, chain in keys(ClusterSpec):
        # test_changes.py has the keys of the software, whose effect depends on the values.
        if effect_of(chain) in (OnChange.PER_KEY, *SOFTWARE) or not all(
            spec.target in each.targets.names for each in chain
        ):
            continue
        patch = "new"
        for key in reversed(path):
            patch = {key: patch}
        change = classify(old, outline_of(spec, fingerprint(spec, merge(values, patch), contents, {})))
        if path[0] == "workers" and effect_of(chain) is OnChange.NODES:
            assert (change.effect, change.stale) == (Effect.GROUPS, {"cpu"}), path
        else:
            assert change.effect is expected.get(effect_of(chain), Effect.REBUILD), path

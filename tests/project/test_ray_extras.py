import pytest

from tests.specs import AWS, checked, problems_of, spec_of


def test_a_pin_that_rules_out_a_named_extra_is_an_error():
    (problem,) = problems_of(software={"pip": ["ray[data]", "PyArrow==21.0.0"]})
    assert "software.pip[1]: PyArrow==21.0.0 rules out ray[data], which needs pyarrow>=23" in problem


def test_the_extra_and_the_pin_may_be_in_different_places(tmp_path):
    (tmp_path / "requirements.txt").write_text("--pre\n-c old.txt\n")
    (tmp_path / "old.txt").write_text("pydantic<2 --hash=sha256:00\n")
    (problem,) = problems_of(
        root=tmp_path, software={"requirements": "requirements.txt"}, workers={"cpu": {"pip": "ray[tune]"}}
    )
    assert "software.requirements[0]: pydantic<2 rules out ray[" in problem


@pytest.mark.parametrize(
    "pip",
    [
        ["pyarrow==21.0.0"],
        ["ray[data]", "pyarrow>=21,<99"],
        ["ray[data]", "pyarrow==21.0.0; sys_platform == 'darwin'"],
        ["ray[data]", "https://example.com/pyarrow.whl"],
    ],
)
def test_what_can_be_installed_is_let_through(pip):
    assert spec_of(software={"pip": pip}).software.pip == tuple(pip)


def test_one_groups_extra_does_not_bind_another():
    workers = {"cpu": {"pip": "ray[data]"}, "old": {"machine": "c5.large", "max": 1, "pip": "pyarrow==21.0.0"}}
    assert list(checked(AWS, {"workers": workers})[0].workers) == ["cpu", "old"]

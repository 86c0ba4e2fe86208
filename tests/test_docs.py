import re

import pytest

from rayform.project.ray_extras import check_extras
from scripts.write_reference import operations_page, reference_page
from tests.rig.paths import REPOSITORY
from tests.specs import SHIPPED, checked, spec_of

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted((REPOSITORY / "docs").glob("*.md"))]
SPECS = {
    f"{page.stem}-{index}": block
    for page in PAGES
    for index, block in enumerate(re.findall(r"```yaml\n(name: .*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize(("page", "write"), [("spec", reference_page), ("operations", operations_page)])
def test_the_tables_of_keys_are_current(page, write):
    assert (REPOSITORY / f"docs/{page}.md").read_text() == write(), "run scripts/write_reference.py"


@pytest.mark.parametrize("name", SPECS)
def test_a_spec_in_the_docs_is_valid(name, tmp_path):
    (tmp_path / "spec.yaml").write_text(SPECS[name])
    assert spec_of(tmp_path / "spec.yaml").targets


@pytest.mark.parametrize("source", [*SPECS, *SHIPPED], ids=lambda source: getattr(source, "name", source))
def test_no_example_rules_out_rays_libraries(source, tmp_path):
    (tmp_path / "spec.yaml").write_text(SPECS[source] if source in SPECS else source.read_text())
    spec, contents = checked(tmp_path / "spec.yaml", {})
    in_files = [line for each in contents.requirement_lines.values() for lines in each.values() for line in lines]
    for group in spec.groups:
        lines = ["ray[data,train,tune,serve]", *spec.software_of(group).pip, *in_files]
        assert list(check_extras({("pip",): lines}, spec.software.python or "3.11")) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

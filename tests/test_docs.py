import re

import pytest

from rayform.spec.reference import reference_page
from tests.rig.paths import REPOSITORY
from tests.specs import spec_of

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
SPECS = {
    f"{page.stem}-{index}": block
    for page in PAGES
    for index, block in enumerate(re.findall(r"```yaml\n(name: .*?)```", page.read_text(), re.DOTALL))
}


def test_the_spec_reference_is_current():
    assert (REPOSITORY / "docs/spec.md").read_text() == reference_page(), "run scripts/write_reference.py"


@pytest.mark.parametrize("name", SPECS)
def test_a_spec_in_the_docs_is_valid(name, tmp_path):
    (tmp_path / "spec.yaml").write_text(SPECS[name])
    assert spec_of(tmp_path / "spec.yaml").targets


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

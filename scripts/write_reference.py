"""Regenerates docs/spec.md: `.venv/bin/python scripts/write_reference.py`."""

from pathlib import Path

from rayform.spec.reference import reference_page

if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs" / "spec.md").write_text(reference_page())

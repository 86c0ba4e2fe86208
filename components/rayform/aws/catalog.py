"""EC2's machine types, offline. scripts/aws_catalog.py writes the table."""

from functools import cache
from pathlib import Path

from rayform.core.machines import Machine, read_catalog

CATALOG = Path(__file__).with_name("machines.csv")


@cache
def catalog() -> dict[str, Machine]:
    return read_catalog(CATALOG)

"""Tables and sizes, as the commands print them."""

import sys
from collections.abc import Sequence


def print_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A column that is empty in every row is left out, and so is a table with no row."""
    from rich.console import Console
    from rich.table import Column, Table

    kept = [index for index in range(len(headers)) if any(row[index] != "" for row in rows)]
    table = Table(*(Column(headers[index], overflow="fold") for index in kept), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(str(row[index]) for index in kept))
    if rows:
        Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 250).print(table)

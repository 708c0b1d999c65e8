"""The terminal that commands print to."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def console() -> Console:
    """Prints text as it is: no markup, and no wrapping unless there is a terminal to fit."""
    width = None if Console().is_terminal else 10_000
    return Console(markup=False, emoji=False, highlight=False, width=width)


def new_table(left: Sequence[str], right: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in left:
        table.add_column(heading, overflow="fold")
    for heading in right:
        table.add_column(heading, justify="right")
    return table

"""Tables on standard output."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

NON_TERMINAL_WIDTH = 1000


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under `headers`. Cells wrap only on a terminal."""
    columns = (Column(header, overflow="fold") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))  # As Text, `[b]` is not markup.
    console = Console()
    if not console.is_terminal:
        console.width = NON_TERMINAL_WIDTH
    console.print(table)

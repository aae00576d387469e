"""Tables on the terminal. Cells are text, never markup or control codes."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

Cell = str | int | float | None
PIPED_WIDTH = 1000


def plain(text: str) -> str:
    return "".join(character if character.isprintable() or character in "\n\t" else "�" for character in text)


def _text(cell: Cell) -> Text:
    if isinstance(cell, str | None):
        return Text(plain(cell or ""))
    return Text(f"{cell:,}" if isinstance(cell, int) else f"{cell:,.2f}", justify="right")


def print_table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_text, row))
    console = Console()
    Console(width=None if console.is_terminal else PIPED_WIDTH).print(table)

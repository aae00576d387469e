"""CSV files in which a user's text stays text when a spreadsheet opens them."""

import codecs
import csv
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from tinysweep.core.files import replacing

Cell = str | int | float | None
FORMULA_STARTS = ("=", "+", "-", "@")
GUARD = "'"


@lru_cache(maxsize=1024)  # most cells of a long table repeat
def _guarded(text: str) -> str:
    text = text.replace("\0", " ").replace("\r", " ")  # either would end the row for some readers
    return GUARD + text if text.lstrip().startswith(FORMULA_STARTS) else text


def _cells(row: Iterable[Cell]) -> list[Cell]:
    return [_guarded(c) if isinstance(c, str) else f"{c:.9g}" if isinstance(c, float) else c for c in row]


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Iterable[Cell]]) -> None:
    """Rows are written as they come, and the file appears only once it is whole."""
    with replacing(path) as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file, "replace"), lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(map(_cells, rows))


def read_csv(path: Path) -> list[dict[str, str]]:
    """The rows of a file from `write_csv`, with the guards taken off again."""

    def unguarded(text: str) -> str:
        return text[1:] if text.startswith(GUARD) and text[1:].lstrip().startswith(FORMULA_STARTS) else text

    with path.open(newline="", encoding="utf-8") as file:
        return [{key: unguarded(text) for key, text in row.items()} for row in csv.DictReader(file, restval="")]

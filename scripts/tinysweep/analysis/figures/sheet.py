"""A figure's frame: its panels, legend and caption, and the files that it is saved as."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

from fontTools.subset import load_font
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.typing import LineStyleType
from PIL import Image

from tinysweep.analysis import caveats
from tinysweep.analysis.captions import CAPTION
from tinysweep.analysis.figures.style import INK, Look, Style
from tinysweep.analysis.results import JOIN
from tinysweep.analysis.spreadsheet import Cell, write_csv
from tinysweep.core.stats import Interval
from tinysweep.core.text import one_line

T = TypeVar("T")
DPI = 200
UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}  # so that the same records give the same bytes


def pages(name: str, items: Sequence[T], per_page: int) -> Iterator[tuple[str, Sequence[T]]]:
    """Names and contents of as many figures as the items need: NAME, NAME+2, ..."""
    for page, start in enumerate(range(0, len(items), per_page), 1):
        yield name if page == 1 else f"{name}{JOIN}{page}", items[start : start + per_page]


def ends(estimate: Interval | None) -> tuple[Cell, Cell, Cell]:
    """An estimate as three cells of a figure's CSV."""
    return estimate or (None, None, None)


def _load_glyphs(*arguments: Any, **options: Any) -> Any:
    """A PDF places each glyph itself, yet matplotlib would spend most of its time subsetting the tables for that."""
    font = load_font(*arguments, **options)
    for table in {"GDEF", "GPOS", "GSUB", "MATH", "kern"}.intersection(font.keys()):
        del font[table]
    return font


@dataclass
class Sheet:
    """A figure that is being drawn, with the rows of the CSV behind it."""

    name: str
    title: str
    style: Style
    columns: str  # of the CSV, separated by spaces
    rows: list[Iterable[Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    marks: set[str] = field(default_factory=set)
    keys: dict[str, Artist] = field(default_factory=dict)
    figure: Figure = field(default_factory=lambda: Figure(dpi=DPI))
    _body: float = 0.0  # the panels' height in inches

    def stack(self, lines: Sequence[float], overhead: float = 4.5) -> list[Axes]:
        """Panels above one another, each that many lines of text high, plus `overhead` for its title and axis."""
        self._body = (sum(lines) + overhead * len(lines)) * self.style.line
        return list(self.figure.subplots(len(lines), 1, squeeze=False, height_ratios=lines)[:, 0])

    def beside(self, lines: float, widths: Sequence[float]) -> list[Axes]:
        self._body = lines * self.style.line
        return list(self.figure.subplots(1, len(widths), squeeze=False, width_ratios=widths)[0])

    def grid(self, count: int, across: int, lines: float) -> list[Axes]:
        across = min(count, across)
        down = ceil(count / across)
        self._body = down * lines * self.style.line
        return [self.figure.add_subplot(down, across, place + 1) for place in range(count)]

    def key_bar(self, label: str, look: Look) -> None:
        self.keys.setdefault(label, Patch(facecolor=look.colour, edgecolor=INK, linewidth=0.4))

    def key_point(self, label: str, look: Look) -> None:
        self.keys.setdefault(label, Line2D([], [], markersize=5, markeredgewidth=0.4, **look.point))

    def key_line(self, label: str, colour: str, linestyle: LineStyleType) -> None:
        self.keys.setdefault(label, Line2D([], [], color=colour, linewidth=0.8, linestyle=linestyle))

    def marked(self, text: str, marks: str) -> str:
        """The text with its marks, which the caption will then explain."""
        self.marks.update(marks)
        return f"{text} {marks}".strip()

    @property
    def caption(self) -> str:
        """A paper sets its own, so none of this is in the picture."""
        explained = caveats.explain(self.marks)
        return one_line(" ".join([f"{self.title}.", *dict.fromkeys(self.notes), f"{explained}." * bool(explained)]))

    def arrange(self) -> None:
        """Sizes the figure so that the legend takes nothing from the panels."""
        style, figure = self.style, self.figure
        keys = {name: self.keys[name] for name in style.looks if name in self.keys} | self.keys  # strategies first
        labels = [style.label(label, 0.9 if style.narrow else 0.5) for label in keys]
        fits_one_line = sum(len(label) + 6 for label in labels) <= style.characters * 1.15
        across = len(labels) if fits_one_line else max(1, int(style.characters * 1.15 / (max(map(len, labels)) + 6)))
        height, margin = self._body + (ceil(len(labels) / across) + 0.5 if labels else 0) * style.line, 0.04
        figure.set_size_inches(style.width, height)
        if labels:
            anchor = (margin / style.width, 1 - margin / height)
            legend = figure.legend(keys.values(), labels, loc="upper left", bbox_to_anchor=anchor, ncols=across)
            legend.borderaxespad = legend.borderpad = 0
            legend.set_in_layout(False)
        # Laid out once, and not again for each format.
        FigureCanvasAgg(figure)
        ConstrainedLayoutEngine(rect=(0, 0, 1, self._body / height)).execute(figure)

    def save(self, folder: Path) -> None:
        write_csv(folder / f"{self.name}.csv", self.columns.split(), self.rows)
        (folder / f"{self.name}{CAPTION}").write_text(f"{self.caption}\n", "utf-8", "replace")
        with self.style.applied(), patch("fontTools.subset.load_font", _load_glyphs):
            self.arrange()
            for suffix in self.style.settings.formats:
                path = folder / f"{self.name}.{suffix}"
                if suffix == "png":
                    self._save_png(path)
                else:
                    self.figure.savefig(path, dpi=DPI, metadata=UNDATED[suffix])

    def _save_png(self, path: Path) -> None:
        """With a palette, which makes the file, and the report that embeds it, a third of the size."""
        pixels, size = FigureCanvasAgg(self.figure).print_to_buffer()  # type: ignore[no-untyped-call]
        picture = Image.frombytes("RGBA", size, pixels).convert("RGB")
        picture.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(path, dpi=(DPI, DPI))

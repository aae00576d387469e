"""One look for every figure: colour-blind-safe colours, and shapes and shades that keep series apart in grey."""

import logging
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from textwrap import fill
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.colors import to_hex

from tinysweep.analysis.results import DeviceResult
from tinysweep.config.figures import FigureSettings
from tinysweep.core.text import one_line, shorten

WIDTHS = {"single": 3.35, "double": 7.0}  # inches
FALLBACK_FONT = "DejaVu Sans"  # ships with matplotlib
INK, FAINT = "#222222", "#666666"


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str
    hollow: bool = False

    @property
    def point(self) -> dict[str, Any]:
        """The properties of a line that draws it as points."""
        face, edge = ("white", self.colour) if self.hollow else (self.colour, INK)
        return {"linestyle": "", "marker": self.marker, "markerfacecolor": face, "markeredgecolor": edge}


# Okabe and Ito's colours. Default, BEAM and tuned, which stand side by side, go from light to dark.
KINDS = {
    "default": Look("#c8c8c8", "o"),
    "opts": Look("#56b4e9", "s"),
    "rules": Look("#f0e442", "p"),
    "beam": Look("#e69f00", "^"),
    "search": Look("#009e73", "v"),
    "library": Look("#0072b2", "D"),
    "source": Look("#cc79a7", "P"),
}
OTHER_KIND = Look("#d55e00", "h")
TUNED, RELAXED, PEER = Look("#332288", "*"), Look("#a99fdc", "H"), Look("#000000", "d", hollow=True)
COLD = Look("#cfe8f5", "X")
SPARE_MARKERS = "<>8"


def strategy_looks(devices: Sequence[DeviceResult]) -> dict[str, Look]:
    """By strategy. Its kind gives the colour; further strategies of a kind get darker shades, in order of name."""
    kinds = {
        name: search.kind
        for device in devices
        for workload in device.workloads
        for name, search in workload.searches.items()
    }
    places = {kind: place for place, kind in enumerate(KINDS)}
    looks: dict[str, Look] = {}
    seen: Counter[str] = Counter()
    for name in sorted(kinds, key=lambda name: (places.get(kinds[name], len(places)), name)):
        look, earlier = KINDS.get(kinds[name], OTHER_KIND), seen[kinds[name]]
        seen[kinds[name]] += 1
        if earlier:
            red, green, blue = (part * 0.7**earlier for part in mpl.colors.to_rgb(look.colour))
            look = Look(to_hex((red, green, blue)), SPARE_MARKERS[(earlier - 1) % len(SPARE_MARKERS)])
        looks[name] = look
    return looks


@dataclass(frozen=True)
class Style:
    settings: FigureSettings
    looks: dict[str, Look]

    @property
    def width(self) -> float:
        return WIDTHS[self.settings.width]

    @property
    def line(self) -> float:
        """The height of a line of text, in inches."""
        return self.settings.font_size * 1.3 / 72

    @property
    def small(self) -> float:
        return self.settings.font_size * 0.85

    @property
    def characters(self) -> int:
        """About how many fit across the figure."""
        return max(24, int(self.width * 72 / (self.settings.font_size * 0.58)))

    @property
    def narrow(self) -> bool:
        return self.characters < 80

    def look(self, strategy: str) -> Look:
        return self.looks.get(strategy, OTHER_KIND)

    def label(self, text: str, share: float = 0.36) -> str:
        """Short enough for that share of the figure's width."""
        return shorten(text, int(self.characters * share))

    def wrap(self, text: str, share: float = 1.0) -> str:
        return fill(one_line(text), int(self.characters * share), max_lines=5, placeholder=" …")

    @cached_property
    def _font(self) -> list[str]:
        try:
            font_manager.findfont(font_manager.FontProperties(family=[self.settings.font]), fallback_to_default=False)
        except ValueError:
            logging.getLogger(__name__).warning(
                "figures.font: %r is not installed, so %s is used", self.settings.font, FALLBACK_FONT
            )
            return [FALLBACK_FONT]
        return list(dict.fromkeys([self.settings.font, FALLBACK_FONT]))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Starts from matplotlib's defaults, so that a user's matplotlibrc changes nothing."""
        size = self.settings.font_size
        settings: dict[str, Any] = {
            **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), ".15"),
            "font.family": self._font,
            **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize", "figure.titlesize"), size),
            **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), self.small),
            **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width", "grid.linewidth"), 0.5),
            **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 2.5),
            **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
            "axes.axisbelow": True,
            "axes.titlelocation": "left",
            "axes.titley": 1.0,  # spares matplotlib a slow search for the place
            "axes.titlepad": 4,
            "grid.color": "#e6e6e6",
            "lines.solid_capstyle": "round",
            "lines.linewidth": 1.0,
            "lines.markersize": 4,
            "legend.columnspacing": 1.2,
            "legend.handletextpad": 0.4,
            "text.parse_math": False,  # a user's $x$ stays text
            "pdf.fonttype": 42,  # TrueType: publishers refuse Type 3
            "svg.hashsalt": "tinysweep",
        }
        with mpl.rc_context(), warnings.catch_warnings():
            mpl.rcdefaults()
            mpl.rcParams.update(settings)  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            yield

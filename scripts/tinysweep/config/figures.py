"""The `figures:` section."""

from typing import Literal

from pydantic import Field

from tinysweep.config.section import Many, Section


class FigureSettings(Section):
    width: Literal["single", "double"] = "double"  # of a two-column paper
    font: str = "DejaVu Sans"
    font_size: float = Field(default=8, gt=0, le=72)  # points
    formats: Many[Literal["pdf", "png", "svg"]] = ("pdf", "png")

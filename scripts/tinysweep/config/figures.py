"""The `figures:` section."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from tinysweep.config.section import Amount, Many, Section

Format = Annotated[Literal["pdf", "png", "svg"], BeforeValidator(lambda name: str(name).lower().lstrip("."))]


class FigureSettings(Section):
    width: Literal["single", "double"] = "double"  # of a two-column paper
    font: str = "DejaVu Sans"
    font_size: Amount = Field(default=8, le=72)  # points
    formats: Many[Format] = ("pdf", "png")

"""Fills the Jinja templates in templates/. Each escapes every value for its own format."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tinysweep.core import text

TEMPLATES = Path(__file__).with_name("templates")


@cache
def _environment(suffix: str) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        autoescape=suffix == "html",
    )
    if suffix == "md":
        environment.finalize = lambda value: text.markdown(str(value))
    if suffix == "tex":
        environment.finalize = lambda value: text.latex(str(value))
        # Braces and per cent signs belong to LaTeX.
        environment.block_start_string, environment.block_end_string = "<%", "%>"
        environment.variable_start_string, environment.variable_end_string = "<<", ">>"
    environment.filters["shorten"] = text.shorten
    return environment


def render(template: str, **values: object) -> str:
    """`template` is a name such as tables.tex, for the file tables.tex.jinja."""
    return _environment(template.rpartition(".")[2]).get_template(f"{template}.jinja").render(values)

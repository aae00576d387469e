"""Recognises matrix products and convolutions from a scheduled kernel's AST alone. Each problem has a file."""

from collections.abc import Collection

from tinysweep.core.problem import Conv, Matmul
from tinysweep.graph.ast import Ast
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match.conv import as_conv
from tinysweep.graph.match.matmul import as_matmul
from tinysweep.graph.match.reading import Reading


def match(ast: Ast, constants: Collection[int] = ()) -> Matmul | Conv:
    """`constants` are the buffers that never change. Raises Unmatched with the reason."""
    reading = Reading(ast, constants)
    if problem := as_matmul(reading) or as_conv(reading):
        return problem
    raise Unmatched("its axes are not those of a matrix product or a 2-D convolution")

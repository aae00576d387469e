"""Whole-number arithmetic in config text, such as a launch size of "4096 // TILE". It is parsed, never evaluated."""

import ast
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from math import ceil, floor

Number = Fraction | int
OPERATORS: dict[type[ast.AST], Callable[[Fraction, Fraction], Number]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
FUNCTIONS: dict[str, Callable[..., Number]] = {"min": min, "max": max, "ceil": ceil, "floor": floor}


def calculate(text: int | str, names: Mapping[str, object]) -> Fraction:
    """Raises ValueError for anything but numbers, `names`, + - * / // %, min, max, ceil and floor."""

    def value(node: ast.expr) -> Fraction:
        match node:
            case ast.Constant(int(number)):
                return Fraction(number)
            case ast.Name(name) if isinstance(given := names.get(name), int):
                return Fraction(given)
            case ast.Name(name):
                raise ValueError(f"{name} in {text!r} is not one of the whole-number params ({', '.join(names)})")
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return Fraction(OPERATORS[type(op)](value(left), value(right)))
            case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
                return Fraction(FUNCTIONS[name](*map(value, arguments)))
        raise ValueError(f"{text!r} is not arithmetic: use numbers, params, + - * / // % and {', '.join(FUNCTIONS)}")

    try:
        return value(ast.parse(str(text).strip(), mode="eval").body)
    except (SyntaxError, TypeError, RecursionError):
        raise ValueError(f"{text!r} is not arithmetic") from None

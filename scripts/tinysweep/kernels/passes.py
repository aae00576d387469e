"""A `Rows` problem as passes along a row, in any language.

Each reduction is a pass, and so are the stores. A pass loads and computes again whatever it needs that differs
along the row, since the row is in the nearest cache by then.
"""

from collections.abc import Iterator, Sequence
from typing import get_args

from tinysweep.core.fused import Rows
from tinysweep.core.problem import Operand, RowOp
from tinysweep.kernels.family import ELEMENT_TYPES, Defines, let_step, positions_of


def reduces(rows: Rows) -> bool:
    return any(step.op in get_args(RowOp) for step in rows.steps)


def operands(rows: Rows) -> dict[str, Operand]:
    return {
        **{f"e{number}": load for number, load in enumerate(rows.loads)},
        **{f"o{number}": store.out for number, store in enumerate(rows.stores)},
    }


class _Program:
    def __init__(self, rows: Rows) -> None:
        self._steps = {f"t{number}": step for number, step in enumerate(rows.steps)}
        self._lookups = {f"e{lookup.load}": lookup for lookup in rows.lookups}
        self._varying = {name for name, operand in operands(rows).items() if operand.strides[-1]}
        self._varying |= {f"p{number}" for number, position in enumerate(rows.positions) if position.strides[-1]}
        for name, step in self._steps.items():
            if step.op not in get_args(RowOp) and not self._varying.isdisjoint(step.args):
                self._varying.add(name)
        self._known: set[str] = set()
        self.lines: list[str] = []
        stores = {f"o{number}": store.value for number, store in enumerate(rows.stores)}
        for along in (False, True):
            chosen = {out: value for out, value in stores.items() if (out in self._varying) == along}
            text = " ".join([*self._pass(list(chosen.values())), *(f"PUT({o}, {v})" for o, v in chosen.items())])
            self.lines += [f"ALONG({text})" if along else text] * bool(chosen)

    def _pass(self, names: Sequence[str]) -> list[str]:
        within: set[str] = set()
        return [line for name in names for line in self._define(name, within)]

    def _define(self, name: str | float | None, within: set[str]) -> Iterator[str]:
        """The lines that belong in a pass. Those that hold for the whole row go before it."""
        if not isinstance(name, str) or name in within or name in self._known:
            return
        (within if name in self._varying else self._known).add(name)
        if lookup := self._lookups.pop(name, None):
            self._pass([lookup.index] if lookup.index else [])
            self.lines.append(f"LOOK_UP({name}, {lookup.index or 'op_const(0)'}, {lookup.stride}, {lookup.last})")
        if (step := self._steps.get(name)) is None:
            line = f"LET({name}, {'PLACE' if name.startswith('p') else 'FETCH'}({name}))"
        elif step.op in get_args(RowOp):
            line = f"REDUCE({name}, {step.op}, {step.args[0]}, {' '.join(self._pass([str(step.args[0])]))})"
        else:
            for arg in step.args:
                yield from self._define(arg, within)
            line = let_step(name, step)
        if name in self._varying:
            yield line
        else:
            self.lines.append(line)


def row_defines(rows: Rows, arguments: range) -> Defines:
    """ROW_PROGRAM is written with LET, the op_* of the language's header, and these, which the kernel defines:

    FETCH(e), PLACE(p)                  the value of a load, and of a position
    LOOK_UP(e, index, stride, last)     moves a load's row, as `Lookup` says
    REDUCE(name, op, term, lines...)    a pass that defines `name`, from the `term` that its lines define
    ALONG(lines...)                     a pass that stores
    PUT(o, value)                       a store
    """
    listed = (
        f"X({', '.join(map(str, (name, ELEMENT_TYPES[each.dtype], each.buffer, each.offset, *each.strides)))})"
        for name, each in operands(rows).items()
    )
    return {
        "ROW_AXES": len(rows.shape) - 1,
        "ROW_SHAPE": ", ".join(map(str, rows.shape[:-1])),
        "LENGTH": rows.length,
        "ARGUMENTS(X)": " ".join(f"X({number})" for number in arguments),
        "OPERANDS(X)": " ".join(listed),
        "POSITIONS(X)": positions_of(rows.positions),
        "ROW_PROGRAM": " ".join(_Program(rows).lines),
    }

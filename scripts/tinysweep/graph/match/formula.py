"""Index arithmetic as sums of terms, which shows what an address depends on, and where it moves evenly."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

from tinysweep.core.indexed import Index, IndexOp, IndexStep
from tinysweep.graph.ast import INVALID, Ast, is_float
from tinysweep.graph.axes import Unmatched

PLAIN: dict[str, IndexOp] = {"MAX": "max", "CMPLT": "less", "CMPNE": "unequal", "WHERE": "where"}
ON_TRUTHS: dict[str, IndexOp] = {"AND": "and", "OR": "or"}


@dataclass(frozen=True)
class Counter:
    """It runs from 0 to below `size`."""

    name: str
    size: int


@dataclass(frozen=True)
class Operation:
    op: IndexOp
    args: tuple["Formula", ...]
    table: tuple[int, ...] = ()


@dataclass(frozen=True)
class Formula:
    """A number, plus multiples of counters and of whatever is not linear."""

    terms: tuple[tuple[Counter | Operation, int], ...] = ()
    number: int = 0

    def __add__(self, other: "Formula") -> "Formula":
        terms = dict(self.terms)
        for term, times in other.terms:
            terms[term] = terms.get(term, 0) + times
        return Formula(tuple(each for each in terms.items() if each[1]), self.number + other.number)

    def __mul__(self, factor: int) -> "Formula":
        return Formula(tuple((term, times * factor) for term, times in self.terms if factor), self.number * factor)

    def __divmod__(self, divisor: int) -> tuple["Formula", "Formula"]:
        whole = Formula(tuple((term, times // divisor) for term, times in self.terms if not times % divisor))
        rest, by = self + whole * -divisor, Formula(number=divisor)
        reach = [times * (term.size - 1) if isinstance(term, Counter) else divisor for term, times in rest.terms]
        if min([rest.number, *reach]) >= 0 and rest.number + sum(reach) < divisor:
            return whole, rest
        return whole + applied("div", rest, by), applied("mod", rest, by)

    @cached_property
    def uneven(self) -> frozenset[Counter]:
        """The counters that it depends on otherwise than linearly."""
        args = (arg for term, _ in self.terms if isinstance(term, Operation) for arg in term.args)
        return frozenset[Counter]().union(*(arg.counters for arg in args))

    @cached_property
    def counters(self) -> frozenset[Counter]:
        return self.uneven.union(term for term, _ in self.terms if isinstance(term, Counter))

    def slope(self, counter: Counter | None) -> float:
        """How far it moves with a counter: exactly where that is even, and otherwise roughly."""
        total = 0.0
        for term, times in self.terms:
            if isinstance(term, Counter):
                total += times * (term == counter)
            elif term.op == "div":
                total += times * term.args[0].slope(counter) / term.args[1].number
            elif term.op in ("mod", "max", "where"):
                total += times * term.args[term.op == "where"].slope(counter)
        return total


TRUE = Formula(number=1)


def applied(op: IndexOp, *args: Formula, table: Iterable[int] = ()) -> Formula:
    return Formula(((Operation(op, args, tuple(table)), 1),))


def flat(counters: Sequence[Counter]) -> Formula:
    """Their place among all their combinations, the last one fastest."""
    steps = (prod(inner.size for inner in counters[place + 1 :]) for place in range(len(counters)))
    return Formula(tuple(pair for pair in zip(counters, steps, strict=True) if pair[0].size > 1))


def count(counters: Iterable[Counter]) -> int:
    return prod(counter.size for counter in counters)


class Formulas:
    """An AST's index nodes, given a formula for each RANGE."""

    def __init__(self, ast: Ast, ranges: Mapping[int, Formula]) -> None:
        self._ast, self._known = ast, dict(ranges)

    def __call__(self, place: int) -> Formula:
        if place not in self._known:
            self._known[place] = self._read(place)
        return self._known[place]

    def _read(self, place: int) -> Formula:
        node = self._ast.nodes[place]
        if node.op == "INDEX":
            raise Unmatched("an address or a mask depends on data")
        if isinstance(constant := self._ast.constant(place), int):
            return Formula(number=int(constant))
        args = [self(source) for source in node.src] if not is_float(node.dtype) else []
        if node.op in ("ADD", "MUL") and args and node.dtype != "bool":
            a, b = sorted(args, key=lambda arg: not arg.terms)
            return a + b if node.op == "ADD" else applied("mul", a, b) if b.terms else a * b.number
        if node.op in ("FLOORDIV", "FLOORMOD") and args and not args[1].terms and args[1].number > 0:
            return divmod(args[0], args[1].number)[node.op == "FLOORMOD"]
        if node.op == "CAST" and node.dtype in ("weakint", "int32", "int64"):
            return args[0]
        if args and (op := PLAIN.get(node.op) or (ON_TRUTHS.get(node.op) if node.dtype == "bool" else None)):
            return applied(op, *args)
        raise Unmatched(f"an address or a mask has {node.op} on {node.dtype}")

    def address(self, index: int) -> tuple[Formula, Formula]:
        """An INDEX's element, and whether it is not masked."""
        condition, address = masked_address(self._ast, index)
        return self(address), TRUE if condition is None else self(condition)


def masked_address(ast: Ast, index: int) -> tuple[int | None, int]:
    """The nodes of an INDEX's mask, if it has one, and of its address."""
    node = ast.nodes[place := ast.nodes[index].src[1]]
    return (node.src[0], node.src[1]) if node.op == "WHERE" and ast.nodes[node.src[2]].arg == INVALID else (None, place)


class IndexListing:
    """Writes formulas as steps. `groups` has the counters that a name like `lane` runs through. Others are 0."""

    def __init__(self, groups: Mapping[str, Sequence[Counter]]) -> None:
        self.steps: dict[IndexStep, str] = {}
        self._digits = {
            counter: (name, count(group[place + 1 :]), place > 0)
            for name, group in groups.items()
            for place, counter in enumerate(group)
        }

    def _emit(self, op: IndexOp, *args: Index, table: tuple[int, ...] = ()) -> str:
        return self.steps.setdefault(IndexStep(op=op, args=args, table=table), f"x{len(self.steps)}")

    def _term(self, term: Counter | Operation) -> Index:
        if isinstance(term, Operation):
            return self._emit(term.op, *map(self, term.args), table=term.table)
        if term not in self._digits:
            return 0
        name, inner, has_outer = self._digits[term]
        value = self._emit("div", name, inner) if inner > 1 else name
        return self._emit("mod", value, term.size) if has_outer else value

    def __call__(self, formula: Formula) -> Index:
        total: Index = formula.number
        for term, times in formula.terms:
            if (value := self._term(term)) != 0:
                value = value if times == 1 else self._emit("mul", value, times)
                total = value if total == 0 else self._emit("add", total, value)
        return total

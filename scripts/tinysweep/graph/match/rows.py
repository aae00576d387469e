"""Recognises kernels that work row by row: softmax, the norms, look-ups, pooling and plain elementwise work."""

from tinysweep.core.fused import Lookup, Rows, RowStore
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match.flow import REDUCTIONS, Axes, Flow, Listing, Strides, Term, moving


def _axes(flow: Flow, terms: list[Term]) -> tuple[list[int], Axes]:
    """Those that tell the rows apart, and those along a row: each kernel may have one of its own."""
    reductions = [term for term in terms if term.op in REDUCTIONS]
    stored = [moving(out.strides) for out, _ in flow.stores if out.buffer >= 0]
    rows = frozenset.intersection(*stored).difference(*(term.reduced for term in reductions))
    rows &= frozenset[int]().union(*(term.axes for term in reductions)) if reductions else rows
    along = frozenset[int]().union(*stored, *(term.reduced for term in reductions)) - rows
    lengths = {flow.sizes[axis] for axis in along}
    if len(lengths) > 1 or any(len(axes - rows) > 1 for axes in (*stored, *(term.reduced for term in reductions))):
        raise Unmatched("its rows lie along several axes")
    if any(not term.axes <= rows or not term.reduced for term in reductions):
        raise Unmatched("a reduction differs along a row")
    ordered = sorted(rows, key=lambda axis: -flow.stores[-1][0].strides[axis])
    return (ordered, along) if along else (ordered[:-1], frozenset(ordered[-1:]))


def as_rows(flow: Flow) -> Rows:
    """Raises Unmatched with the reason."""
    stores = [(out, value) for out, value in flow.stores if out.buffer >= 0]
    terms = [term for _, value in stores for term in value.upstream()]
    rows, along = _axes(flow, terms)
    length = max((flow.sizes[axis] for axis in along), default=1)
    if any(arg.axes & along for term in terms if term.op == "load" for arg in term.args):
        raise Unmatched("a look-up or a load's padding differs along a row")

    def restride(strides: Strides) -> Strides:
        return *([strides[axis] for axis in rows] or [0]), sum(strides[axis] for axis in along)

    listing, lookups = Listing(restride), []
    stored = tuple(RowStore(out=listing.moved(out), value=listing.value(value)) for out, value in stores)
    for number, (load, guard) in enumerate(listing.loads):
        if guard:
            _, index, stride, size = guard
            if load.strides[-1] < 0:
                raise Unmatched("a row that it looks up is flipped")
            last, name = int(size) - 1 - (length - 1) * load.strides[-1], index if isinstance(index, str) else None
            lookups.append(Lookup(load=number, index=name, stride=int(stride), last=last))
    return Rows(
        shape=(*([flow.sizes[axis] for axis in rows] or [1]), length),
        loads=tuple(load for load, _ in listing.loads),
        positions=tuple(listing.positions),
        steps=tuple(listing.steps),
        lookups=tuple(lookups),
        stores=stored,
    )

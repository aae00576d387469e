"""Concatenation without a copy: each part is written where the joined buffer has it."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from tinysweep.graph.ast import Ast, numpy_dtype
from tinysweep.graph.evaluate import evaluate
from tinysweep.graph.model import Model, View
from tinysweep.graph.planning import Placed

ALIGNMENT = 16  # bytes: what any kernel may assume of its buffers


def _only_moves(ast: Ast) -> bool:
    """tinygrad chooses among the parts, or pads them with zeros and adds them. No choice may depend on a value."""
    loads = set(ast.find("INDEX"))
    on_data = (node for place, node in enumerate(ast.nodes) if not loads.isdisjoint(ast.upstream([place])))
    chosen_by = (ast.nodes[place].src[0] for place in ast.find("WHERE"))
    moves = all(node.op in ("INDEX", "WHERE", "ADD", "STORE", "END", "SINK") for node in on_data)
    adds = any(isinstance(value := ast.constant(place), float) and value for place in ast.find("CONST"))
    return moves and not adds and loads.isdisjoint(ast.upstream(chosen_by))


def joined_slots(ast: Ast) -> tuple[int, ...]:
    """The inputs in their order, if the kernel's one output is just they, end to end."""
    if len(ast.outputs) != 1 or len(ast.inputs) < 2 or ast.variable or len({b.dtype for b in ast.buffers}) > 1:
        return ()
    [out], rng = ast.outputs, np.random.default_rng(0)
    if ast.buffers[out].size != sum(ast.buffers[slot].size for slot in ast.inputs) or not _only_moves(ast):
        return ()
    if (dtype := numpy_dtype(ast.buffers[out].dtype)).kind == "b":  # two values could not tell places apart
        return ()
    data = [rng.integers(0, 128, buffer.size).astype(dtype) for buffer in ast.buffers]
    rest, order = evaluate(ast, data)[out].expected, list[int]()
    for _ in ast.inputs:
        fitting = (slot for slot in ast.inputs if np.array_equal(rest[: len(data[slot])], data[slot]))
        if (slot := next(fitting, None)) is None or slot in order:
            return ()
        rest, order = rest[len(data[slot]) :], [*order, slot]
    return tuple(order)


def without_joins(model: Model, cover: Sequence[Placed], joins: Mapping[int, Sequence[int]]) -> tuple[Placed, ...]:
    """`joins` has each such kernel's `joined_slots`, by its place. A part that two of them share is copied by one."""
    writes = Counter(call.views[slot].storage for call in model.calls for slot in model.asts[call.ast].outputs)
    homes, dropped = dict[int, tuple[int, int]](), set[int]()

    def is_free(view: View) -> bool:
        is_whole = view.buffer.bytes == model.storages[view.storage] and view.storage not in model.padded
        return is_whole and view.storage in model.temporaries and writes[view.storage] == 1

    def moved(view: View) -> View:
        if view.storage not in homes:
            return view
        storage, offset = homes[view.storage]
        return moved(View(storage=storage, offset=offset + view.offset, buffer=view.buffer))

    for place, _, views in (step for step in cover if joins.get(step.region)):
        parts, [out] = [views[slot] for slot in joins[place]], model.asts[model.calls[place].ast].outputs
        starts = np.cumsum([0, *(part.buffer.bytes for part in parts[:-1])]).tolist()
        are_apart = len({part.storage for part in parts} - homes.keys()) == len(parts)
        if are_apart and all(map(is_free, views)) and not any(start % ALIGNMENT for start in starts):
            homes |= {part.storage: (views[out].storage, start) for part, start in zip(parts, starts, strict=True)}
            dropped.add(place)
    return tuple(step._replace(views=tuple(map(moved, step.views))) for step in cover if step.region not in dropped)

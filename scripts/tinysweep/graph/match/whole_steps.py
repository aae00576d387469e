"""Translates the arithmetic of quantisation too: rounding to whole numbers, and clamping them to a byte."""

import numpy as np

from tinysweep.core.dtypes import BYTES, DTYPES
from tinysweep.core.problem import Step
from tinysweep.graph.ast import is_float
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.evaluate import Evaluation
from tinysweep.graph.match.steps import Translation, Value

SINGLE = ("float32", "weakfloat")  # an integer times a Python float is the second
ROUNDING_CONSTANTS = (0, 0.5, -0.5, 1, -1, 2)
# With no other constants, a function that rounds these rounds everything.
PROBES = np.concatenate([np.arange(-32, 33) / 4, np.arange(-32, 33) / 4 + 2**20])


class WholeTranslation(Translation):
    def name_sum(self, place: int) -> None:
        """`acc` is an int32 rounded to float32, so its span rules out any further arithmetic on integers."""
        self.names[place], self._spans[place] = "acc", DTYPES["int32"].span or (0, 0)

    def stored(self, place: int, dtype: str) -> tuple[Step, ...]:
        """The steps of a value that is stored. Bytes are stored saturated, so they need no clamp to their own range."""
        if dtype in BYTES and self._ast.nodes[place].op == "CAST":
            inner, limits = self._clamp(self._ast.nodes[place].src[0])
            if limits == DTYPES[dtype].span:
                if (node := self._ast.nodes[inner]).op == "CAST" and node.dtype == "int32":  # truncated, then clamped
                    inner = node.src[0]
                return self._ending(self._whole(self.value(inner, self._ast.nodes[inner].dtype)))
        value = self.value(place, dtype)
        return self._ending(value) if dtype in BYTES else self.stored_as(dtype)

    def _ending(self, value: Value) -> tuple[Step, ...]:
        if value != (f"t{len(self.steps) - 1}" if self.steps else "acc"):
            self.emit("add", value, 0.0)
        return tuple(self.steps)

    def _is_whole(self, value: Value) -> bool:
        if isinstance(value, float):
            return value.is_integer()
        if value.startswith("e"):
            return not is_float(self._ast.nodes[self.loads[int(value[1:])]].dtype)
        if not value.startswith("t"):
            return False
        step = self.steps[int(value[1:])]
        keeps = step.op in ("add", "mul", "max", "min") and all(map(self._is_whole, step.args))
        return keeps or step.op in ("round", "trunc")

    def _whole(self, value: Value) -> Value:
        return value if self._is_whole(value) else self.emit("trunc", value)

    def _lesser(self, place: int) -> tuple[int, int] | None:
        """The x and the constant of `limit if limit < x else x`."""
        node = self._ast.nodes[place]
        if node.op != "WHERE" or (test := self._ast.nodes[node.src[0]]).op != "CMPLT":
            return None
        limit = self._ast.constant(node.src[1])
        fits = limit is not None and limit == self._ast.constant(test.src[0]) and test.src[1] == node.src[2]
        return (node.src[2], node.src[1]) if fits else None

    def _clamp(self, place: int) -> tuple[int, tuple[float | None, float | None]]:
        """What is clamped, and its constant limits."""
        inner, top = self._lesser(place) or (place, None)
        node, high = self._ast.nodes[inner], None if top is None else self._ast.constant(top)
        low = self._ast.constant(node.src[1]) if node.op == "MAX" else None
        return inner if low is None else node.src[0], (low, high)

    def _rounded_node(self, place: int) -> int | None:
        """The x, if a node is x rounded to the nearest, and ties to even. tinygrad spells that in twenty operations."""
        ast = self._ast
        if ast.nodes[place].op != "WHERE" or ast.nodes[place].dtype not in SINGLE:
            return None
        above = ast.upstream([place], through_addresses=False)
        for x in sorted({ast.nodes[each].src[0] for each in above if ast.nodes[each].op == "TRUNC"}, reverse=True):
            between, pending = set[int](), [place]
            while pending:
                if (each := pending.pop()) != x and each not in between:
                    between.add(each)
                    pending += ast.nodes[each].src
            leaves = (each for each in between if not ast.nodes[each].src)
            is_pure = all(ast.constant(leaf) in ROUNDING_CONSTANTS for leaf in leaves)
            if is_pure and not any(ast.nodes[each].op == "RANGE" for each in between):
                return x if np.array_equal(Evaluation(ast, (), {x: PROBES})(place).value, np.rint(PROBES)) else None
        return None

    def _translate(self, place: int) -> Value:
        ast, node = self._ast, self._ast.nodes[place]
        if (x := self._rounded_node(place)) is not None:
            return self.emit("round", self._name(x))
        if node.op == "TRUNC" and is_float(node.dtype):
            return self.emit("trunc", self._name(node.src[0]))
        if node.dtype in SINGLE and (pair := self._lesser(place)):
            return self.emit("min", *map(self._name, pair))
        if node.op == "CAST" and node.dtype in BYTES and is_float(ast.nodes[node.src[0]].dtype):
            _, (low, high) = self._clamp(node.src[0])
            least, greatest = self._spans[place] = DTYPES[node.dtype].span or (0, 0)
            if low is None or high is None or not least <= min(low, high) <= max(low, high) <= greatest:
                raise Unmatched(f"{self._subject} casts to {node.dtype} without a clamp")
            return self._whole(self._name(node.src[0]))
        return super()._translate(place)

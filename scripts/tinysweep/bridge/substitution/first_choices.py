"""Winners with no sweep: the library's first choice for each kernel, and for each region of rows or attention."""

from collections.abc import Sequence
from functools import cache

from tinysweep.bridge.hoisting import kernel_or_part, region_or_part
from tinysweep.bridge.lowering import maths_of
from tinysweep.bridge.substitution.offers import Offers
from tinysweep.core.program import Limits
from tinysweep.core.winners import Winner
from tinysweep.graph.ast import Ast
from tinysweep.graph.match.fused import FusedMatch
from tinysweep.graph.match.kernel import KernelMatch
from tinysweep.graph.regions import Wiring
from tinysweep.kernels import AnyProblem, choices


class FirstChoices(Offers):
    fuses = True

    def __init__(self, limits: Limits) -> None:
        self._limits, self._maths = limits, dict[str, Ast]()
        self._kernels, self._regions = dict[tuple[str, frozenset[int]], KernelMatch](), dict[str, FusedMatch]()
        self._chosen: dict[tuple[str, frozenset[int]], Winner | str] = {}  # or why there is none
        self.faults: dict[int, str] = {}  # by the id of a winner that has been checked; empty if it is right

    def _kernel(self, ast: Ast, weights: frozenset[int] = frozenset()) -> KernelMatch:
        if ast.key not in self._maths:
            self._maths[ast.key] = maths_of(ast)
        if (ast.key, weights) not in self._kernels:
            self._kernels[ast.key, weights] = kernel_or_part(self._maths[ast.key], weights, self._limits)
        return self._kernels[ast.key, weights]

    def _region(self, wiring: Wiring) -> FusedMatch:
        if wiring.key not in self._regions:
            problems = [self._kernel(ast).problem for ast in wiring.asts]
            maths = [self._maths[ast.key] for ast in wiring.asts]
            self._regions[wiring.key] = region_or_part(maths, problems, wiring.slots, self._limits)
        return self._regions[wiring.key]

    def _choose(self, wiring: Wiring, weights: frozenset[int]) -> Winner | str:
        readings: Sequence[AnyProblem | None]
        if len(wiring.asts) == 1:
            problem, fused, unmatched = self._kernel(wiring.asts[0], weights)
            readings = fused, problem
        else:  # whether a chain of layers beats its parts, only a sweep can tell
            fused, unmatched = self._region(wiring).problem, ""
            readings = [fused] if fused and fused.kind != "chain" else []
        if not (problems := [each for each in readings if each]):
            return f"no family matches it: {unmatched}"
        named, reasons = choices(problems, self._limits)
        for config, (each, family, params) in named.items():
            program = family.build(each, self._limits, params, len(wiring.buffers))
            if program.arithmetic == "plain" and (weights or not program.setup):
                parts = tuple(ast.key for ast in wiring.asts) if len(wiring.asts) > 1 else ()
                fields = {"name": family.name, "strategy": "library", "config": config, "program": program}
                return Winner(**fields, time_us=0, parts=parts, gain_us=len(parts) - 1)  # fewest launches
        return f"every family declines it ({'; '.join(reasons)})"

    def _choice(self, wiring: Wiring, weights: frozenset[int]) -> Winner | str:
        key = wiring.key, weights if len(wiring.asts) == 1 else frozenset[int]()
        if key not in self._chosen:
            self._chosen[key] = self._choose(wiring, key[1])
        chosen = self._chosen[key]
        return self.faults.get(id(chosen)) or chosen

    def winners(self, wiring: Wiring, weights: frozenset[int] = frozenset()) -> Sequence[Winner]:
        for known in dict.fromkeys([weights, frozenset[int]()]):
            if isinstance(chosen := self._choice(wiring, known), Winner):
                return [chosen]
        return []

    def may_grow(self, wiring: Wiring) -> bool:
        return self._region(wiring).may_grow

    def why_none(self, wiring: Wiring) -> str:
        faults = (self.faults.get(id(chosen)) for (key, _), chosen in self._chosen.items() if key == wiring.key)
        return next(filter(None, faults), "") or str(self._choice(wiring, frozenset()))


first_choices = cache(FirstChoices)  # a later block matches and checks nothing again

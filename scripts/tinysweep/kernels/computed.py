"""Gives any family computed factors: a launch packs each one's values into scratch, and the family reads them there.

The scratch has the narrowest type that holds the values exactly, so tensor cores still apply. It is written and read
once more than a fused load would need, so a dequantised matrix times one vector is no faster than the float matrix.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from tinysweep.core.dtypes import DTYPES
from tinysweep.core.problem import Expression, Fused, Operand
from tinysweep.core.program import Launch, Limits, Program
from tinysweep.kernels.family import Defines, Family, Params, body_of, in_turns, loads_of, positions_of, specialise

ONCE = "COMPUTE_ONCE"  # 1 packs the factors that are computed from constants alone in set-up launches


@dataclass(frozen=True)
class Computer:
    """One language's kernel for an expression. Its file follows a family's source, whose headers it uses."""

    file: Path
    # From the entry, the arguments, the expression and the bytes of one result: the launch, and its own defines.
    launch: Callable[[str, tuple[int, ...], Expression, int, Limits], tuple[Launch, Defines]]
    check: Callable[[Expression], None] = lambda _: None  # raises Declined


def _computed(problem: Fused) -> list[tuple[str, Operand, Expression]]:
    return [(name, factor, factor.computed) for name, factor in problem.factors.items() if factor.computed]


def _plain(problem: Fused, once: int, buffers: int) -> Fused:
    """As the family sees it. What is packed anew in every run is no constant to it."""
    packed = {
        name: factor.model_copy(update={"buffer": buffer, "constant": factor.constant and once > 0, "computed": None})
        for buffer, (name, factor, _) in enumerate(_computed(problem), buffers)
    }
    return problem.model_copy(update=packed)


def computing(
    computer: Computer, entry: str, out: Operand, expression: Expression, limits: Limits
) -> tuple[Launch, str]:
    """The launch that stores the values densely in `out`'s buffer, and its source."""
    args = (out.buffer, *(load.buffer for load in expression.loads))
    launch, own = computer.launch(entry, args, expression, DTYPES[out.dtype].bytes, limits)
    defines = {
        "COMPUTE_ENTRY": entry,
        "COMPUTE_TYPE": DTYPES[out.dtype].element,
        "COMPUTE_AXES": len(expression.shape),
        "COMPUTE_SHAPE": ", ".join(map(str, expression.shape)),
        "COMPUTE_LOADS(X)": loads_of(expression.loads),
        "COMPUTE_POSITIONS(X)": positions_of(expression.positions),
        "COMPUTE_STEPS": body_of(expression.steps, "e0", "result ="),
        **own,
    }
    undone = "".join(f"#undef {name.partition('(')[0]}\n" for name in defines)  # another may need the same names
    return launch, specialise(computer.file, defines) + undone


def with_computed_factors(family: Family, computer: Computer) -> Family:
    def space(problem: Fused, limits: Limits) -> Iterable[Params]:
        if problem.is_plain:
            return family.space(problem, limits)
        spaces = [family.space(_plain(problem, 0, 0), limits)]
        if any(factor.constant for _, factor, _ in _computed(problem)):
            spaces.insert(0, [{**params, ONCE: 1} for params in family.space(_plain(problem, 1, 0), limits)])
        for _, _, expression in _computed(problem):
            computer.check(expression)
        return in_turns(*spaces)

    def build(problem: Fused, limits: Limits, params: Params, buffers: int) -> Program:
        if problem.is_plain:
            return family.build(problem, limits, params, buffers)
        computed, once = _computed(problem), params.get(ONCE, 0)
        own = {name: value for name, value in params.items() if name != ONCE}
        plain = _plain(problem, once, buffers)
        program = family.build(plain, limits, own, buffers + len(computed))
        source, scratch, setup, launches = program.source, [], list[Launch](), list[Launch]()
        for name, factor, expression in computed:
            launch, text = computing(computer, f"compute_{name}", plain.factors[name], expression, limits)
            source += text
            scratch.append(expression.size * DTYPES[factor.dtype].bytes)
            (setup if once and factor.constant else launches).append(launch)
        return program.model_copy(
            update={
                "source": source,
                "scratch": (*scratch, *program.scratch),
                "setup": (*setup, *program.setup),
                "launches": (*launches, *program.launches),
            }
        )

    return Family(family.name, space, build)

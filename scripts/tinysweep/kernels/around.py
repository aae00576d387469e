"""Gives a family a problem that is only the heavy part of its region: tinygrad's code runs before and after it."""

from tinysweep.core.problem import AROUND, Fused
from tinysweep.core.program import Launch, Limits, Program
from tinysweep.kernels.family import Family, Params


def with_code_around(family: Family) -> Family:
    def build(problem: Fused, limits: Limits, params: Params, buffers: int) -> Program:
        if not (around := problem.around):
            return family.build(problem, limits, params, buffers)

        def number(buffer: int) -> int:
            return buffer - AROUND + buffers if buffer >= AROUND else buffer

        def launches(code: Program | None) -> list[Launch]:
            own = code.launches if code else ()
            return [each.model_copy(update={"args": tuple(map(number, each.numbers))}) for each in own]

        operands = {"out": problem.out, **problem.factors}.items()
        moved = {name: each.model_copy(update={"buffer": number(each.buffer)}) for name, each in operands}
        program = family.build(problem.model_copy(update=moved), limits, params, buffers + len(around.scratch))
        # The family's source comes last, so that its macros do not reach the others.
        source = "\n".join(each.source for each in (around.before, around.after, program) if each)
        every = (*launches(around.before), *program.launches, *launches(around.after))
        scratch = (*around.scratch, *program.scratch)
        return program.model_copy(update={"source": source, "launches": every, "scratch": scratch})

    return Family(family.name, family.space, build)

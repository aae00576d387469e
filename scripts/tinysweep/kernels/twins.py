"""Gives any family `Twins`: its one kernel runs once for each product, and a last launch makes the result."""

from collections.abc import Iterable

from tinysweep.core.dtypes import DTYPES
from tinysweep.core.fused import Twins
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.computed import Computer, computing
from tinysweep.kernels.family import Family, Params


def for_twins(family: Family, computer: Computer) -> Family:
    def space(twins: Twins, limits: Limits) -> Iterable[Params]:
        computer.check(twins.result)
        return family.space(twins.products[0], limits)

    def build(twins: Twins, limits: Limits, params: Params, buffers: int) -> Program:
        scratch, programs = [DTYPES["float32"].bytes * twins.result.size] * len(twins.products), list[Program]()
        for product in twins.products:
            programs.append(family.build(product, limits, params, buffers + len(scratch)))
            scratch += programs[-1].scratch
        [source] = {program.source for program in programs}
        last, text = computing(computer, "compute_result", twins.out, twins.result, limits)
        return Program(
            source=source + text,
            launches=(*(launch for program in programs for launch in program.launches), last),
            setup=tuple(launch for program in programs for launch in program.setup),
            scratch=tuple(scratch),
            arithmetic=programs[0].arithmetic,
        )

    return Family(family.name, space, build)

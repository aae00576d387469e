"""Keeps a launch that starts early from piling its blocks onto the few multiprocessors that are free by then."""

from functools import partial
from typing import Any

from tinysweep.core.program import Launch, Limits, Program
from tinysweep.kernels.cuda.card import generation
from tinysweep.kernels.family import Family, Params


def _one_block_each(launch: Launch, limits: Limits) -> Launch:
    if not launch.overlaps or generation(limits) < 90 or launch.global_size[0] > limits.units:
        return launch
    return launch.model_copy(update={"shared_bytes": max(launch.shared_bytes, limits.local_bytes // 2)})


def _build(family: Family, problem: Any, limits: Limits, params: Params, buffers: int) -> Program:
    program = family.build(problem, limits, params, buffers)
    return program.model_copy(update={"launches": tuple(_one_block_each(each, limits) for each in program.launches)})


def spread(*families: Family) -> tuple[Family, ...]:
    return tuple(Family(family.name, family.space, partial(_build, family)) for family in families)

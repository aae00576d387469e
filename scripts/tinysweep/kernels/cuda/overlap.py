"""Launches that start early: what they fetch meanwhile, and where their blocks go.

From Hopper on, a launch starts while the one before it still runs, and waits before it touches anything but constants.
The first launch of a run never starts early, so a single kernel's time gains nothing from this.
"""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

from tinysweep.core.problem import Operand
from tinysweep.core.program import Launch, Limits, Program
from tinysweep.kernels.cuda.card import generation
from tinysweep.kernels.family import Family, Params
from tinysweep.kernels.reach import ELEMENT_BYTES, VECTOR_BYTES, extent

PREFETCHED_BYTES = 16 << 20  # of one operand: more would push the rest out of L2
FEWEST_USES = 16
# tinygrad's kernels have no `const` pointers, whose loads the compiler could move above the wait.
GENERATED = re.compile(r"__global__ void __launch_bounds__\(\d+\) kernel_\((\w+( \w+)*\* data\w+(, )?)+\) \{\n")
WAIT = '  asm volatile("griddepcontrol.wait;\\ngriddepcontrol.launch_dependents;" ::: "memory");\n'


def prefetches(operands: Mapping[str, tuple[Operand, Sequence[int]]], blocks: int, limits: Limits) -> str:
    """Calls of `prefetch` for the weights, from each operand and its shape by the name of its pointer.

    A model's weights have left L2 by their next turn. Epilogues do not know theirs, so what they broadcast counts.
    """
    calls = []
    for name, (operand, shape) in operands.items():
        elements, width = extent(operand, shape), ELEMENT_BYTES[operand.dtype]
        start, end = (
            each * width // VECTOR_BYTES * VECTOR_BYTES for each in (operand.offset, operand.offset + elements)
        )
        is_weight = (operand.constant or elements * FEWEST_USES <= prod(shape)) and min(operand.strides) >= 0
        if is_weight and 0 < end - start <= PREFETCHED_BYTES:
            calls.append(f"prefetch<{end - start}, {min(blocks, limits.units)}>((const char*){name} + {start});")
    return " ".join(calls)


def overlapped(program: Program, limits: Limits) -> Program | None:
    """A kernel that tinygrad wrote, so that it starts early and lets the next do so. It is no faster alone."""
    if limits.language != "cuda" or generation(limits) < 90 or "const" in program.source:
        return None
    if len(program.launches) > 1 or not (found := GENERATED.search(program.source)):
        return None
    source = program.source[: found.end()] + WAIT + program.source[found.end() :]
    launches = tuple(launch.model_copy(update={"overlaps": True}) for launch in program.launches)
    return program.model_copy(update={"source": source, "launches": launches})


def _one_block_each(launch: Launch, limits: Limits) -> Launch:
    """Otherwise they pile onto the few multiprocessors that are free by then."""
    if not launch.overlaps or generation(limits) < 90 or launch.global_size[0] > limits.units:
        return launch
    return launch.model_copy(update={"shared_bytes": max(launch.shared_bytes, limits.local_bytes // 2)})


def _build(family: Family, problem: Any, limits: Limits, params: Params, buffers: int) -> Program:
    program = family.build(problem, limits, params, buffers)
    return program.model_copy(update={"launches": tuple(_one_block_each(each, limits) for each in program.launches)})


def spread(*families: Family) -> tuple[Family, ...]:
    return tuple(Family(family.name, family.space, partial(_build, family)) for family in families)

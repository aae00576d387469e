"""A small part of a huge generated kernel. Its work is spread evenly, so a part's time predicts the whole."""

import re
from math import prod
from typing import NamedTuple

from tinysweep.core.program import Launch, Limits, Program

LOOP_FLOPS, GRID_FLOPS = 1 << 26, 1 << 28  # about how much of the work a part should hold
LARGEST_PART = 0.25
OUTER_LOOP = re.compile(r"^  for \(\w+ (\w+) = 0; \1 < (\d+); \1\+\+\) \{$", re.MULTILINE)
GROUPS_PER_UNIT = 32  # fewer would leave the device partly idle


class Preview(NamedTuple):
    """It is enough to call a candidate too slow, and is never reported as a time."""

    launch: Launch
    fraction: float
    source: str = ""

    def added_to(self, program: Program) -> Program:
        return Program(source=program.source + self.source, launches=(*program.launches, self.launch))


def _short_loop(program: Program, flops: int) -> Preview | None:
    """For C: a second function whose outermost loop ends early."""
    [launch], source = program.launches, program.source
    loops = list(OUTER_LOOP.finditer(source))
    if len(loops) != 1 or not loops[0][1].startswith("Lidx"):
        return None
    whole, entry = int(loops[0][2]), f"{launch.entry}part"
    part = max(1, whole * LOOP_FLOPS // flops)
    copy = source[source.index(f"void {launch.entry}(") : loops[0].start(2)] + str(part) + source[loops[0].end(2) :]
    return Preview(launch.model_copy(update={"entry": entry}), part / whole, copy.replace(launch.entry, entry, 1))


def _small_grid(program: Program, flops: int, units: int) -> Preview:
    """For GPUs: the first work-groups."""
    [launch] = program.launches
    whole, grid = prod(launch.global_size), list(launch.global_size)
    wanted = max(units * GROUPS_PER_UNIT, whole * GRID_FLOPS // flops)
    for axis in (2, 1, 0):
        grid[axis] = min(grid[axis], max(1, -(-wanted * grid[axis] // prod(grid))))
    return Preview(launch.model_copy(update={"global_size": tuple(grid)}), prod(grid) / whole)


def preview_of(program: Program, flops: int, limits: Limits) -> Preview | None:
    if limits.language == "hexagon":  # its library has one entry point
        return None
    preview = _short_loop(program, flops) if limits.language == "c" else _small_grid(program, flops, limits.units)
    return preview if preview and preview.fraction <= LARGEST_PART else None

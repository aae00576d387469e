"""Any `Rows` problem, by rows.c.

Each pass computes again what it needs, so a softmax takes its powers twice.
"""

from pathlib import Path

from tinysweep.core.fused import Rows
from tinysweep.core.program import Limits, Program, on_threads
from tinysweep.kernels.cpu.source import lanes
from tinysweep.kernels.family import Family, Params, distinct, specialise
from tinysweep.kernels.passes import operands, reduces, row_defines
from tinysweep.kernels.rounding import ceil_div

ALONE = 1 << 14  # with fewer elements, one thread may be done before another would have started
ROW_START = 8  # steps, for its addresses
LONG_PROGRAM = 40  # steps; it gains nothing by being unrolled


def space(problem: Rows, limits: Limits) -> list[Params]:
    def waste(across: int) -> float:
        """Scalar loads and stores, idle lanes, and the start of each row."""
        size, views = problem.shape[-1 - across], operands(problem).values()
        cost = sum(1 if view.strides[-1 - across] in (0, 1) else lanes(limits) for view in views)
        starts = ROW_START / problem.length / (lanes(limits) if across else 1)
        return (cost + len(problem.steps)) * ceil_div(size, lanes(limits)) / size + starts

    ways = sorted((0,) if problem.lookups else (0, 1), key=waste)
    ways = [across for across in ways if waste(across) <= 2 * waste(ways[0])]
    threads = [limits.units, 1][: 1 + (problem.size < ALONE)]
    streams = 1 if len(problem.steps) > LONG_PROGRAM else 4
    return distinct({"ACROSS": across, "STREAMS": streams, "THREADS": count} for across in ways for count in threads)


def build(problem: Rows, limits: Limits, params: Params, buffers: int) -> Program:
    threads = params["THREADS"]
    parts = 1 if reduces(problem) or problem.count >= 4 * threads else threads
    defines = {"LANES": lanes(limits), **params, "PARTS": parts, **row_defines(problem, range(buffers))}
    launch = on_threads("rows", tuple(range(buffers)), threads)
    return Program(source=specialise(Path(__file__).with_name("rows.c"), defines), launches=(launch,))


FAMILY = Family("rows", space, build)

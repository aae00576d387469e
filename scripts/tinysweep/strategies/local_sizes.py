"""`kind: local_sizes`: the work-group shapes of a generated OpenCL kernel that leaves its local size open."""

from tinysweep.backend import work_groups
from tinysweep.backend.work_groups import Sizes
from tinysweep.candidate import Candidate, Tiling
from tinysweep.config.strategies import LocalSizesDef
from tinysweep.measure.bench import Bench
from tinysweep.measure.verdict import cost
from tinysweep.opts import expand, opts_text
from tinysweep.program import Program


def _candidate(program: Program, group: Sizes, prefix: str) -> Candidate:
    [launch] = program.launches
    groups = tuple(size // part for size, part in zip(launch.global_size, group, strict=True))
    sized = launch.model_copy(update={"global_size": groups, "local_size": group})
    place = dict(zip(("local x", "local y", "local z"), group, strict=True))
    return Candidate(f"{prefix}local_size: {list(group)}", program.model_copy(update={"launches": (sized,)}), place)


def _search(definition: LocalSizesDef, bench: Bench, tiling: Tiling) -> None:
    program = bench.program(tiling)
    if program is None or program.launches[0].local_size is not None:
        bench.notes.append("its local size is not open" if program else "its Opts do not apply")
        return
    prefix = "" if tiling.opts is None else f"opts: [{opts_text(tiling.opts)}], "
    waiting = work_groups.dividing(program.launches[0].global_size, bench.limits.local_threads)
    waiting = [group for group in waiting if definition.local_size in (None, group)]
    if not waiting:
        bench.notes.append(f"no local size to try divides its grid of {list(program.launches[0].global_size)}")
    times: dict[Sizes, float] = {}
    while waiting:
        ranked = work_groups.nearest_first(waiting, min(times, key=times.__getitem__, default=None))
        turn, waiting = ranked[: bench.width], ranked[bench.width :]
        rows = bench.measure(_candidate(program, group, prefix) for group in turn)
        times |= dict(zip(turn, map(cost, rows), strict=True))


def run(definition: LocalSizesDef, bench: Bench) -> None:
    for opts in [None] if definition.opts is None else [opts for opts, _ in expand(definition.opts)]:
        _search(definition, bench, Tiling(opts))

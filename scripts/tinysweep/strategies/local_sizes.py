"""`kind: local_sizes`: the work-group shapes of an OpenCL kernel, generated or recorded, that can take any."""

from tinysweep.config.strategies import LocalSizesDef
from tinysweep.core.candidate import Candidate, Tiling
from tinysweep.core.opts import expand, opts_text
from tinysweep.core.program import Program
from tinysweep.devices.opencl import work_groups
from tinysweep.devices.opencl.work_groups import Sizes
from tinysweep.measure.sweeper import Sweeper
from tinysweep.measure.timing.verdict import cost
from tinysweep.measure.verify.replayed import replayed_in

NO_SIZE = (1, 1, 1)  # as in a thneed file, it stands for the driver's choice


def _candidate(program: Program, group: Sizes, prefix: str) -> Candidate:
    [launch] = program.launches
    groups = tuple(size // part for size, part in zip(launch.global_size, group, strict=True))
    sizes = {"local_size": None if group == NO_SIZE else group} | ({} if launch.grid else {"global_size": groups})
    sized = launch.model_copy(update=sizes)
    place = dict(zip(("local x", "local y", "local z"), group, strict=True))
    return Candidate(f"{prefix}local_size: {list(group)}", program.model_copy(update={"launches": (sized,)}), place)


def _search(definition: LocalSizesDef, sweeper: Sweeper, program: Program, prefix: str = "") -> None:
    [launch] = program.launches
    grid, own = work_groups.padded(launch.grid or launch.global_size), launch.local_size
    waiting = [*[NO_SIZE] * bool(own), *work_groups.dividing(grid, sweeper.limits.local_threads)]
    waiting = [group for group in waiting if definition.local_size in (None, group) and group != own]
    if not waiting:
        sweeper.notes.append(f"no local size to try divides its grid of {list(grid)}")
    times: dict[Sizes, float] = {}
    while waiting:
        ranked = work_groups.nearest_first(waiting, min(times, key=times.__getitem__, default=own))
        ranked.sort(key=lambda group: group != NO_SIZE)
        turn, waiting = ranked[: sweeper.width], ranked[sweeper.width :]
        rows = sweeper.measure(_candidate(program, group, prefix) for group in turn)
        times |= {group: cost(row) for group, row in zip(turn, rows, strict=True) if group != NO_SIZE}


def run(definition: LocalSizesDef, sweeper: Sweeper) -> None:
    if recorded := replayed_in(sweeper.setting.case):
        if reason := "it has no AST for Opts" if definition.opts is not None else recorded.left_alone:
            sweeper.notes.append(f"left alone: {reason}")
        else:
            _search(definition, sweeper, recorded.program)
        return
    for opts in [None] if definition.opts is None else [opts for opts, _ in expand(definition.opts)]:
        program = sweeper.program(Tiling(opts))
        if program is None or program.launches[0].local_size is not None:
            sweeper.notes.append("its local size is not open" if program else "its Opts do not apply")
        else:
            _search(definition, sweeper, program, "" if opts is None else f"opts: [{opts_text(opts)}], ")

"""Finds the kernels that a fused family, or a user's own kernel, may replace together, and makes their data."""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from math import inf
from pathlib import Path

from tinysweep.core.errors import UserError
from tinysweep.core.fused import Attention, FusedProblem
from tinysweep.core.linear import Linear
from tinysweep.core.program import Limits
from tinysweep.core.records import Kernel, Probe, Region, Regions, Schedule
from tinysweep.graph.ast import Ast
from tinysweep.graph.match.fused import FusedMatch
from tinysweep.graph.model import Model, ModelFile
from tinysweep.graph.regions import REACH, Found, Scheduled, find_regions
from tinysweep.graph.variables import fixed_at
from tinysweep.kernels import families, offers
from tinysweep.measure.verify.walk import save_regions
from tinysweep.measure.workers.worker import spare_cores
from tinysweep.pipeline.freshness import spec_of
from tinysweep.pipeline.jobs.device import device_of, in_clean_process

Places = tuple[int, ...]


def _found(
    model: Model, maths: Sequence[Ast], kernels: Sequence[Kernel], limits: Limits | None, named: Sequence[Places]
) -> list[tuple[Found, FusedProblem | None]]:
    """With `limits`, the regions that the library takes there. A region that is named counts wherever it recurs."""
    from tinysweep.bridge.hoisting import region_or_part

    def keys(places: Places) -> tuple[str, ...]:
        return tuple(kernels[place].key for place in places)

    starts = {keys(places[:count]) for places in named for count in range(len(places) + 1)}
    matches: dict[str, FusedMatch] = {}

    # A chain would widen the weights that these keep narrow.
    keeps = bool(limits and families(limits.language, "linear"))
    narrow = {kernel.index for kernel in kernels if keeps and isinstance(kernel.fused, Linear)}

    def is_wanted(found: Found) -> bool:
        if (key := found.wiring.key) not in matches:
            asts, problems = zip(*((maths[p], kernels[p].problem) for p in found.places), strict=True)
            matches[key] = region_or_part(asts, problems, found.wiring.slots, limits)
        return keys(found.places) in starts or bool(
            limits and matches[key].may_grow and narrow.isdisjoint(found.places)
        )

    calls = [Scheduled(model.asts[call.ast], call.views) for call in model.calls]
    every = list(find_regions(calls, set(range(len(model.storages))) - model.temporaries, is_wanted))
    for places in set(named) - {found.places for found in every}:
        raise UserError(
            f"the kernels {list(places)} are no region: each must share a buffer with an earlier one, within {REACH} "
            "places, none may work in place, and no kernel between them may depend on one or overwrite its inputs"
        )
    readings = ((key, fused) for key, match in matches.items() for fused in (match.otherwise, match.problem))
    offered = {key: fused for key, fused in readings if limits and fused and offers(fused, limits)[0]}
    taken = {found.wiring.key for found in every if found.places in named} | _worth_sweeping(every, offered)
    problems = {key: match.problem for key, match in matches.items()} | offered
    return [(found, problems[found.wiring.key]) for found in every if found.wiring.key in taken]


def _worth_sweeping(every: Sequence[Found], offered: Mapping[str, FusedProblem]) -> set[str]:
    """Every stretch of a chain, but of the others only those that somewhere are no part of a larger one."""
    others = [found for found in every if (fused := offered.get(found.wiring.key)) and fused.kind != "chain"]
    holding = defaultdict[int, list[set[int]]](list)
    for found in others:
        for place in found.places:
            holding[place].append(set(found.places))
    largest = (found for found in others if not any(set(found.places) < each for each in holding[found.places[0]]))
    return {key for key, fused in offered.items() if fused.kind == "chain"} | {found.wiring.key for found in largest}


def _describe(
    found: Found, fused: FusedProblem | None, index: int, same_as: int, kernels: Sequence[Kernel], maths: Sequence[Ast]
) -> Region:
    """`maths` have their variables fixed."""
    parts = [kernels[place] for place in found.places]
    wiring = found.wiring.model_copy(update={"asts": tuple(maths[place] for place in found.places)})
    return Region(
        index=index,
        name="+".join(part.name for part in parts),
        key=found.wiring.key,
        same_as=same_as,
        shape=(),
        axis_types=(),
        operations=tuple(dict.fromkeys(name for part in parts for name in part.operations)),
        dtype=parts[0].dtype,
        flops=fused.flops if isinstance(fused, Attention) and not fused.growth else sum(part.flops for part in parts),
        bytes=wiring.bytes,
        unmatched="" if fused else "it is no chain of layers, no attention, and does not work row by row",
        symbolic=any(part.symbolic for part in parts),
        source="; ".join(dict.fromkeys(part.source for part in parts if part.source)),
        kernels=found.places,
        slots=found.wiring.slots,
        fused=fused,
    )


def _regions(
    path: Path, kernels: Sequence[Kernel], limits: Limits | None, named: Sequence[Places], cases: Path
) -> list[Region]:
    from tinysweep.bridge.lowering import maths_of

    file, firsts = ModelFile(path), dict[str, int]()
    maths = [maths_of(ast) for ast in file.model.asts]
    placed = [maths[call.ast] for call in file.model.calls]
    numbered = dict(enumerate(_found(file.model, placed, kernels, limits, named), len(kernels)))
    fixed = [fixed_at(maths[call.ast], file.value_for(call)) for call in file.model.calls]
    regions = [_describe(f, p, n, firsts.setdefault(f.wiring.key, n), kernels, fixed) for n, (f, p) in numbered.items()]
    if regions:
        with spare_cores():
            save_regions(file, maths, {cases / str(index): numbered[index][0] for index in firsts.values()})
    return regions


def regions(
    probe: Probe,
    schedule: Schedule,
    model: Path,
    wanted: tuple[bool, list[Places]],
    cases: Path,
    key: str = "",
    mem_mb: float = inf,
) -> Regions:
    """`wanted` says whether the library is swept, and gives the regions that the user's own kernels replace."""
    (for_library, named), kernels = wanted, schedule.kernels
    shutil.rmtree(cases, ignore_errors=True)
    cases.mkdir(parents=True)
    is_whole = len(kernels) == schedule.total_kernels
    for places in (places for places in named if not is_whole or max(places) >= len(kernels)):
        span = f"its kernels are 0 to {len(kernels) - 1}" if is_whole else "it has only the `kernels` that it selects"
        raise UserError(f"a strategy's `region` is {list(places)}, and {span}")
    found = []
    if is_whole and (named or len(kernels) > 1):
        work = partial(_regions, model, kernels, probe.limits if for_library else None, named, cases)
        found = in_clean_process(device_of(probe, timed=False), mem_mb, work)
    return Regions(spec=spec_of(key, probe, schedule), regions=tuple(found))

"""Finds the kernels that a fused family, or a user's own kernel, may replace together, and makes their data."""

import shutil
from collections.abc import Sequence
from functools import partial
from math import inf
from pathlib import Path

from tinysweep.core.errors import UserError
from tinysweep.core.problem import Chain
from tinysweep.core.program import Limits
from tinysweep.core.records import Kernel, Probe, Region, Regions, Schedule
from tinysweep.graph.match.chain import match_chain
from tinysweep.graph.model import Model, ModelFile
from tinysweep.graph.regions import REACH, Found, Scheduled, find_regions
from tinysweep.kernels import offers
from tinysweep.measure.verify.walk import save_regions
from tinysweep.pipeline.freshness import spec_of
from tinysweep.pipeline.jobs.device import device_of, in_clean_process

Places = tuple[int, ...]


def _found(model: Model, kernels: Sequence[Kernel], limits: Limits | None, named: Sequence[Places]) -> list[Found]:
    """With `limits`, the chains that the library takes there. A region that is named counts wherever it recurs."""

    def keys(places: Places) -> tuple[str, ...]:
        return tuple(kernels[place].key for place in places)

    starts = {keys(places[:count]) for places in named for count in range(len(places) + 1)}

    def is_wanted(found: Found) -> bool:
        return keys(found.places) in starts or bool(limits and _chain(found, kernels))

    calls = [Scheduled(model.asts[call.ast], call.views) for call in model.calls]
    every = list(find_regions(calls, set(range(len(model.storages))) - model.temporaries, is_wanted))
    for places in set(named) - {found.places for found in every}:
        raise UserError(
            f"the kernels {list(places)} are no region: each must share a buffer with an earlier one, within {REACH} "
            "places, none may work in place, and no kernel between them may depend on one or overwrite its inputs"
        )
    taken = {found.wiring.key for found in every if found.places in named}
    for found in {found.wiring.key: found for found in every}.values():
        if limits and (chain := _chain(found, kernels)) and offers(chain, limits)[0]:
            taken.add(found.wiring.key)
    return [found for found in every if found.wiring.key in taken]


def _chain(found: Found, kernels: Sequence[Kernel]) -> Chain | None:
    return match_chain([kernels[place].problem for place in found.places], found.wiring.slots)


def _describe(found: Found, index: int, same_as: int, kernels: Sequence[Kernel]) -> Region:
    parts, chain = [kernels[place] for place in found.places], _chain(found, kernels)
    return Region(
        index=index,
        name="+".join(part.name for part in parts),
        key=found.wiring.key,
        same_as=same_as,
        shape=(),
        axis_types=(),
        operations=tuple(dict.fromkeys(name for part in parts for name in part.operations)),
        dtype=parts[0].dtype,
        flops=sum(part.flops for part in parts),
        bytes=sum(buffer.bytes for buffer in found.wiring.buffers),
        unmatched="" if chain else "it is no chain of depthwise and pointwise layers",
        symbolic=any(part.symbolic for part in parts),
        source="; ".join(dict.fromkeys(part.source for part in parts if part.source)),
        kernels=found.places,
        slots=found.wiring.slots,
        fused=chain,
    )


def _regions(
    path: Path, kernels: Sequence[Kernel], limits: Limits | None, named: Sequence[Places], cases: Path
) -> list[Region]:
    from tinysweep.bridge.lowering import without_gathers

    file, firsts = ModelFile(path), dict[str, int]()
    numbered = dict(enumerate(_found(file.model, kernels, limits, named), len(kernels)))
    regions = [_describe(f, index, firsts.setdefault(f.wiring.key, index), kernels) for index, f in numbered.items()]
    if regions:
        maths = [without_gathers(ast) for ast in file.model.asts]
        save_regions(file, maths, {cases / str(index): numbered[index] for index in firsts.values()})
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
    if is_whole and (named or sum(bool(kernel.problem) for kernel in kernels) > 1):
        work = partial(_regions, model, kernels, probe.limits if for_library else None, named, cases)
        found = in_clean_process(device_of(probe, timed=False), mem_mb, work)
    return Regions(spec=spec_of(key, probe, schedule), regions=tuple(found))

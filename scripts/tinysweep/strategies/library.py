"""`kind: library`: the parametrised kernels that tinysweep ships, for whatever the kernel's AST was matched to."""

from collections.abc import Iterator
from itertools import zip_longest

from tinysweep.config.strategies import LibraryDef
from tinysweep.core.candidate import Candidate
from tinysweep.kernels import families
from tinysweep.kernels.family import Declined
from tinysweep.measure.sweeper import Bench
from tinysweep.measure.verify.cases import load_case


def _candidates(bench: Bench) -> Iterator[Candidate]:
    """The families take turns, so that a short budget still sees the best of each."""
    problem, spaces, reasons = bench.kernel.problem, [], []
    if problem is None:
        bench.notes.append(f"no family matches it: {bench.kernel.unmatched}")
        return
    for family in families(bench.limits.language):
        try:
            spaces.append([(family, params) for params in family.space(problem, bench.limits)])
        except Declined as reason:
            reasons.append(f"{family.name}: {reason}")
    if not any(spaces):
        bench.notes.append(f"every family declines it ({'; '.join(reasons) or 'there is none for this target'})")
    buffers = len(load_case(bench.setting.case).ast.buffers)
    for turn in zip_longest(*spaces):
        for family, params in filter(None, turn):
            config = " ".join([family.name, *(f"{name}={value}" for name, value in params.items())])
            yield Candidate(config, family.build(problem, bench.limits, params, buffers), params)


def run(definition: LibraryDef, bench: Bench) -> None:
    bench.measure(
        each for each in _candidates(bench) if definition.configs is None or each.config in definition.configs
    )
    for config in sorted(set(definition.configs or ()) - set(bench.rows)):
        bench.notes.append(f"no family offers {config!r} for it on this device")

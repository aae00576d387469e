"""`kind: library`: the parametrised kernels that tinysweep ships, for whatever the kernel's AST was matched to."""

from collections.abc import Iterator
from itertools import zip_longest

from tinysweep.config.strategies import LibraryDef
from tinysweep.core.candidate import Candidate
from tinysweep.kernels import families
from tinysweep.kernels.family import Declined
from tinysweep.measure.sweeper import Sweeper
from tinysweep.measure.verify.cases import load_case


def _candidates(sweeper: Sweeper) -> Iterator[Candidate]:
    """The families take turns, so that a short budget still sees the best of each."""
    problem, spaces, reasons = sweeper.kernel.problem, [], []
    if problem is None:
        sweeper.notes.append(f"no family matches it: {sweeper.kernel.unmatched}")
        return
    for family in families(sweeper.limits.language):
        try:
            spaces.append([(family, params) for params in family.space(problem, sweeper.limits)])
        except Declined as reason:
            reasons.append(f"{family.name}: {reason}")
    if not any(spaces):
        sweeper.notes.append(f"every family declines it ({'; '.join(reasons) or 'there is none for this target'})")
    buffers = len(load_case(sweeper.setting.case).ast.buffers)
    for turn in zip_longest(*spaces):
        for family, params in filter(None, turn):
            config = " ".join([family.name, *(f"{name}={value}" for name, value in params.items())])
            yield Candidate(config, family.build(problem, sweeper.limits, params, buffers), params)


def run(definition: LibraryDef, sweeper: Sweeper) -> None:
    sweeper.measure(
        each for each in _candidates(sweeper) if definition.configs is None or each.config in definition.configs
    )
    for config in sorted(set(definition.configs or ()) - set(sweeper.rows)):
        sweeper.notes.append(f"no family offers {config!r} for it on this device")

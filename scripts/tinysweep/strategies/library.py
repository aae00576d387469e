"""`kind: library`: the parametrised kernels that tinysweep ships, for whatever the kernel's AST was matched to."""

from collections.abc import Iterator

from tinysweep.config.strategies import LibraryDef
from tinysweep.core.candidate import Candidate
from tinysweep.kernels import offers
from tinysweep.measure.sweeper import Sweeper
from tinysweep.measure.verify.cases import load_case


def _candidates(sweeper: Sweeper) -> Iterator[Candidate]:
    kernel = sweeper.kernel
    if (problem := kernel.problem or kernel.fused) is None:
        sweeper.notes.append(f"no family matches it: {kernel.unmatched}")
        return
    offered, reasons = offers(problem, sweeper.limits)
    if not offered:
        sweeper.notes.append(f"every family declines it ({'; '.join(reasons) or 'there is none for this target'})")
    buffers = len(load_case(sweeper.setting.case).ast.buffers)
    for family, params in offered:
        config = " ".join([family.name, *(f"{name}={value}" for name, value in params.items())])
        yield Candidate(config, family.build(problem, sweeper.limits, params, buffers), params)


def run(definition: LibraryDef, sweeper: Sweeper) -> None:
    sweeper.measure(
        each for each in _candidates(sweeper) if definition.configs is None or each.config in definition.configs
    )
    for config in sorted(set(definition.configs or ()) - set(sweeper.rows)):
        sweeper.notes.append(f"no family offers {config!r} for it on this device")

"""`kind: library`: the parametrised kernels that tinysweep ships, for whatever the kernel's AST was matched to."""

from collections.abc import Iterator

from tinysweep.config.strategies import LibraryDef
from tinysweep.core.candidate import Candidate
from tinysweep.kernels import choices
from tinysweep.measure.sweeper import Sweeper
from tinysweep.measure.verify.cases import load_case


def candidates(definition: LibraryDef, sweeper: Sweeper, first: str = "") -> Iterator[Candidate]:
    """The most promising first, but for the config `first`."""
    kernel = sweeper.kernel
    if not (problems := [each for each in (kernel.fused, kernel.problem) if each]):
        sweeper.notes.append(f"no family matches it: {kernel.unmatched}")
        return
    named, reasons = choices(problems, sweeper.limits)
    if sweeper.setting.is_gguf and sweeper.limits.language == "c":
        # Only this family leaves narrow weights narrow, and lets a language model's steps share them.
        named = {config: choice for config, choice in named.items() if choice[0].kind == "linear"} or named
    if not named:
        sweeper.notes.append(f"every family declines it ({'; '.join(reasons) or 'there is none for this target'})")
    buffers = len(load_case(sweeper.setting.case).ast.buffers)
    for config in sorted(set(definition.configs or ()) - named.keys()):
        sweeper.notes.append(f"no family offers {config!r} for it on this device")
    for config, (problem, family, params) in sorted(named.items(), key=lambda item: item[0] != first):
        if definition.configs is None or config in definition.configs:
            yield Candidate(config, family.build(problem, sweeper.limits, params, buffers), params)


def run(definition: LibraryDef, sweeper: Sweeper) -> None:
    sweeper.measure(candidates(definition, sweeper))

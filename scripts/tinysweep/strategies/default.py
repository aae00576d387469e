"""`default`: tinygrad's own heuristic, or else the code that a pickle or a thneed file holds."""

from tinysweep.config.strategies import DefaultDef
from tinysweep.core.candidate import Candidate, Tiling
from tinysweep.core.records import DEFAULT
from tinysweep.measure.sweeper import Bench
from tinysweep.measure.verify.replayed import ADVICE, replayed_in


def run(definition: DefaultDef, bench: Bench) -> None:
    replayed = replayed_in(bench.setting.case)
    if replayed and not replayed.recorded and not bench.setting.earlier:
        bench.notes.append(ADVICE)
    [row] = bench.measure([Candidate(DEFAULT, replayed.program if replayed else Tiling(None))])
    if row.image_launches == 0 and not replayed:
        bench.notes.append("tinygrad makes no image of its buffers, so it runs on plain buffers")

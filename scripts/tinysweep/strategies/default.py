"""`default`: tinygrad's own heuristic, or else the code that a pickle or a thneed file holds."""

from tinysweep.config.strategies import DefaultDef
from tinysweep.core.candidate import Candidate, Tiling
from tinysweep.core.records import DEFAULT
from tinysweep.measure.sweeper import Sweeper
from tinysweep.measure.verify.replayed import ADVICE, replayed_in


def candidate(sweeper: Sweeper) -> Candidate:
    replayed = replayed_in(sweeper.setting.case)
    return Candidate(DEFAULT, replayed.program if replayed else Tiling(None))


def run(definition: DefaultDef, sweeper: Sweeper) -> None:
    replayed = replayed_in(sweeper.setting.case)
    if replayed and not replayed.recorded and not sweeper.setting.earlier:
        sweeper.notes.append(ADVICE)
    [row] = sweeper.measure([candidate(sweeper)])
    if row.image_launches == 0 and not replayed:
        sweeper.notes.append("tinygrad makes no image of its buffers, so it runs on plain buffers")

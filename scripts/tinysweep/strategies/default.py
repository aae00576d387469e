"""`default`: tinygrad's own heuristic."""

from tinysweep.candidate import Candidate, Tiling
from tinysweep.config.strategies import DefaultDef
from tinysweep.measure.bench import Bench
from tinysweep.measure.replayed import ADVICE, program_of
from tinysweep.records import DEFAULT


def run(definition: DefaultDef, bench: Bench) -> None:
    replayed = program_of(bench.setting.case)
    if replayed and not bench.setting.earlier:
        bench.notes.append(ADVICE)
    [row] = bench.measure([Candidate(DEFAULT, replayed or Tiling(None))])
    if row.image_launches == 0:
        bench.notes.append("tinygrad makes no image of its buffers, so it runs on plain buffers")

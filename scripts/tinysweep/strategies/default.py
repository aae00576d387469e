"""`default`: tinygrad's own heuristic."""

from tinysweep.candidate import Candidate, Tiling
from tinysweep.config.strategies import DefaultDef
from tinysweep.measure.bench import Bench
from tinysweep.records import DEFAULT


def run(definition: DefaultDef, bench: Bench) -> None:
    bench.measure([Candidate(DEFAULT, Tiling(None))])

"""`kind: beam`: tinygrad's BEAM, with its moves, limits and stopping rule, on our launcher, clock and checks."""

from tinysweep.config.strategies import BeamDef
from tinysweep.core.candidate import Candidate, Tiling
from tinysweep.core.opts import Opts, opts_text
from tinysweep.core.records import DEFAULT
from tinysweep.measure.sweeper import Sweeper
from tinysweep.measure.timing.verdict import cost

MOST_UOPS = 3000  # BEAM_UOPS_MAX
LEAST_PROGRESS_US = 0.01  # BEAM_MIN_PROGRESS


def run(definition: BeamDef, sweeper: Sweeper) -> None:
    beam: list[Opts] = [()]
    best_us, default = float("inf"), sweeper.setting.default
    while True:
        moves = [move for opts in beam for move in sweeper.beam_moves(opts)]
        rows = sweeper.measure(Candidate(opts_text(move), Tiling(move, most_uops=MOST_UOPS)) for move in moves)
        # BEAM never times the default, so a list that gives the default's code is new to it, once.
        if default and (twin := next((row for row in rows if row.detail.endswith(f" as {DEFAULT}")), None)):
            rows[rows.index(twin)], default = default, None
        ranked = sorted((cost(row), place) for place, row in enumerate(rows) if cost(row) < float("inf"))
        if not ranked or best_us - ranked[0][0] < LEAST_PROGRESS_US:
            return
        best_us, beam = ranked[0][0], [moves[place] for _, place in ranked[: definition.width]]

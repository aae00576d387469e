"""`kind: opts`: Opt lists and grids that are written out in the config."""

from collections.abc import Iterator

from tinysweep.config.strategies import OptsDef
from tinysweep.core.candidate import Candidate, Tiling
from tinysweep.core.opts import expand, opts_text, says_staged
from tinysweep.measure.sweeper import Sweeper


def _candidates(definition: OptsDef, sweeper: Sweeper) -> Iterator[Candidate]:
    for name, written in definition.configs.items():
        if written.only.allows(sweeper.setting.device, sweeper.setting.target):
            staged = definition.stage_local or written.stage_local or says_staged(written.opts)
            for opts, place in expand(written.opts):
                yield Candidate(opts_text(opts, staged) if place else name, Tiling(opts, staged), place)


def run(definition: OptsDef, sweeper: Sweeper) -> None:
    sweeper.measure(_candidates(definition, sweeper))

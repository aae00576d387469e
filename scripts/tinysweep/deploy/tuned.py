"""`tinysweep.tuned`: the user's own tinygrad program, with the winners in place of tinygrad's kernels.

A buffer counts as a weight if it is realised, and the block has seen neither a kernel overwrite it nor a TinyJit take
it as an input. What a set-up prepared is freed with the weights or at the block's end, unless a TinyJit still uses it.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tinysweep.bridge.patches import compiling
from tinysweep.bridge.substitution.blocks import Applied
from tinysweep.bridge.substitution.calls import Substitution
from tinysweep.bridge.substitution.choice import choose, unswept
from tinysweep.bridge.substitution.first_choices import first_choices
from tinysweep.bridge.substitution.hooks import substituting
from tinysweep.bridge.substitution.misses import Miss
from tinysweep.bridge.substitution.offers import Offers, Swept
from tinysweep.deploy.winners import load_winners
from tinysweep.devices import host


def _why_no_hits(missed: list[Miss]) -> str:
    if not missed:
        return "no kernel was scheduled inside it, so realise the outputs there"
    miss = min(reversed(missed), key=lambda miss: miss.once)  # weights are made first, and once
    return f"it has {len(missed)} in `missed`, such as {miss.name}: {miss.cause}"


@contextmanager
def tuned(
    path: str | os.PathLike[str] | None = None,
    *,
    device: str | None = None,
    relaxed: bool = False,
    frozen: bool = False,
    threads: int | None = None,
) -> Iterator[Applied]:
    """Inside the block, each kernel or region that has a winner runs as that winner.

    `path` is a results folder or its winners.json. Without one, each gets the library's first choice, which is checked
    against tinygrad's own kernel when it is first used on a machine. `device` names one of the run's devices; by
    default it is the one that suits tinygrad's default device.
    `relaxed` admits winners that round differently, such as Strassen's.
    `frozen` promises that weights will not change, which admits winners that pack them once.
    `threads` limits the CPU's.
    Raises UserError if the winners are for another instruction set or tinygrad. Warns if no winner was used.
    """
    winners = None if path is None else load_winners(Path(path).expanduser())
    offers: Offers
    with compiling():
        if winners is None:
            name, runtimes = unswept(device, host.checked_threads(threads))
            offers = first_choices(runtimes.winners.limits)
        else:
            name, runtimes = choose(winners, device, host.checked_threads(threads), path)
            chosen = winners.devices[name]
            host.warn_of_sibling(path, chosen.hardware, runtimes.hardware(), stacklevel=3)
            offers = Swept([chosen.relaxed if relaxed else {}, chosen.frozen, chosen.plain], frozen)
        with substituting(Substitution(offers, runtimes, frozen), Applied(name)) as block, runtimes.installed():
            yield block.applied
    if not (block.applied.hits or block.replayed_winners or block.reported):
        origin = path or "the library"
        warnings.warn(
            f"`tinysweep.tuned` used no winner of {origin}: {_why_no_hits(block.applied.missed)}", stacklevel=3
        )

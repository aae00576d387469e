"""What the families of chains share: the Python side of link.cuh and window.cuh."""

from math import prod
from pathlib import Path

from tinysweep.core.problem import Link
from tinysweep.core.program import Program
from tinysweep.kernels.cuda.access import launch
from tinysweep.kernels.family import Declined, Defines, specialise
from tinysweep.kernels.links import Links
from tinysweep.kernels.reach import INDEX_LIMIT
from tinysweep.kernels.rounding import ceil_div, round_up

RUN = 4
MOST_TAPS = 81  # a thread holds its window's weights in registers


def require_fit(links: Links) -> None:
    links.require_even_pixels()
    for link in links.chain.links:
        sized = [(link.input, link.in_channels), *((each, link.channels) for each in (link.out, *link.extras))]
        weights = link.weight.offset + max(link.channels, link.depth) * sum(link.weight.strides)
        if max(weights, *(links.extent(*each) for each in sized)) >= INDEX_LIMIT:
            raise Declined("an operand is too large for 32-bit offsets")
        if prod(link.window) > MOST_TAPS:
            raise Declined(f"a window has more than {MOST_TAPS} taps")


def window_floats(link: Link) -> int:
    return round_up(prod(link.window), RUN)


def window_runs(link: Link) -> int:
    """That one row of a tile reads."""
    return ceil_div(-link.padding[1] % RUN + link.window[1] - 1, RUN) + 1


def chain_program(entry: str, links: Links, own: Defines, blocks: int, buffers: int) -> Program:
    """The kernel `entry`, from the file of that name. `own` has at least THREADS and SHARED_BYTES."""
    count, weights = buffers + len(links.scratch), [link.weight for link in links.chain.links]
    early = [weight.buffer for weight in weights] * all(weight.constant for weight in weights)
    defines = {
        **own,
        **links.defines(buffers),
        "ARGUMENT_COUNT": count,
        "LATER_ARGUMENTS(X)": " ".join(f"X({number})" for number in range(1, count)),
        "EARLY": int(bool(early)),
    }
    only = launch(entry, tuple(range(count)), blocks, int(own["THREADS"]), int(own["SHARED_BYTES"]), True, early)
    source = specialise(Path(__file__).with_name(f"{entry}.cu"), defines)
    return Program(source=source, launches=(only,), scratch=links.scratch)

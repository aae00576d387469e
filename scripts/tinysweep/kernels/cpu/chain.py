"""Depthwise and pointwise layers in one launch, by chain.c.

Every thread reads all the weights. PACK is 0 to read them in place, 1 to pack them in every run, and 2 to do so once.
"""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path

from tinysweep.core.problem import Chain
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cpu.source import FLOAT_BYTES, LINE_FLOATS, cache_floats, even_step, lanes, registers, threaded
from tinysweep.kernels.cpu.tiling import register_tiles, step_cycles
from tinysweep.kernels.family import Declined, Defines, Family, Params, distinct, in_turns, specialise
from tinysweep.kernels.links import Links
from tinysweep.kernels.rounding import ceil_div, round_up

IN_PLACE, EACH_RUN, ONCE = range(3)  # when the weights are packed
LARGEST_WINDOW = 15  # its rows are unrolled
CANDIDATES = 12


def _plane_choices(links: Links, limits: Limits) -> Iterator[Params]:
    """Bands are as tall as the cache allows, since each computes again the rows around it."""
    chain, tallest = links.chain, max(link.window[0] for link in links.depthwise)
    height, width = chain.size
    if links.pointwise:
        fitting = cache_floats(limits, 2) // 2 // (chain.links[0].channels * width)
        bands, parts = round_up(ceil_div(height, max(fitting, 1)), ceil_div(limits.units, chain.batch)), 1
    else:
        fitting = cache_floats(limits, 1) // (3 * (width + 2 * lanes(limits))) - tallest
        bands, parts = ceil_div(height, max(fitting, 4 * tallest)), min(limits.units, chain.links[0].channels)
    bands, room = min(bands, height), max(registers(limits) - tallest - 1, 8)
    for across in dict.fromkeys(min(each, ceil_div(width, lanes(limits))) for each in (1, 2, 4)):
        tile_y = even_step(height // bands, room // across)
        yield {"BANDS": bands, "CHANNEL_PARTS": parts, "TILE_Y": tile_y, "TILE_X": across}


def _strip_choices(links: Links, limits: Limits, bands: int) -> Iterator[Params]:
    pointwise, pixels = links.pointwise, ceil_div(links.pixels, bands)

    def cycles(tile: tuple[int, int]) -> float:
        vectors = round_up(ceil_div(pixels, lanes(limits)), tile[1])
        return sum(link.depth * step_cycles(link.channels, vectors, *tile) for link in pointwise)

    tiles = {tile for link in pointwise for tile in register_tiles(link.channels, pixels, limits)}
    packs = [ONCE] * all(link.weight.constant for link in pointwise)
    broadcasts = all(link.weight.dtype == "float32" and link.weight.strides[1] <= 1 for link in pointwise)
    packs.append(IN_PLACE if broadcasts else EACH_RUN)
    channels = pointwise[0].depth + sum(link.channels for link in pointwise if links.is_read(link))
    for rank, (mr, nv) in enumerate(sorted(tiles, key=lambda tile: (cycles(tile), tile))[:3]):
        floats = channels * nv * lanes(limits)
        counts = (cache_floats(limits, 2) // 8 // floats, cache_floats(limits, 1) // floats, 4)
        for place, count in enumerate(counts[: 2 if rank else 3]):
            panels = even_step(ceil_div(pixels, nv * lanes(limits)), count)
            yield from ({"MR": mr, "NV": nv, "PANELS": panels, "PACK": pack} for pack in packs[: 1 if place else 2])


def space(problem: Chain, limits: Limits) -> list[Params]:
    links = Links(problem)
    links.require_even_pixels()
    if any(max(link.window) > LARGEST_WINDOW for link in links.depthwise):
        raise Declined(f"a window is larger than {LARGEST_WINDOW}")
    if not links.pointwise:
        return distinct(_plane_choices(links, limits))
    even = {"BANDS": ceil_div(limits.units, problem.batch), "CHANNEL_PARTS": 1}
    planes = list(_plane_choices(links, limits)) if links.depthwise else [even]
    strips = list(_strip_choices(links, limits, planes[0]["BANDS"]))
    changes = in_turns(strips, planes)
    return distinct({**planes[0], **strips[0], **change} for change in changes)[:CANDIDATES]


def _starts(sizes: Iterable[int], first: int = 0) -> list[int]:
    return list(accumulate((round_up(size, LINE_FLOATS) for size in sizes), initial=first))


def build(problem: Chain, limits: Limits, params: Params, buffers: int) -> Program:
    links, (height, width) = Links(problem), problem.size
    count, rows = buffers + len(links.scratch), ceil_div(height, params["BANDS"])
    defines: Defines = {"LANES": lanes(limits), "PACK": IN_PLACE, **params, **links.defines(buffers)}
    defines |= {"ARGUMENT_COUNT": count, "ARGUMENTS(X)": " ".join(f"X({number})" for number in range(count))}
    floats, weights_at, weights = 0, [0], sorted({link.weight.buffer for link in links.pointwise})
    if windows := [link.window for link in links.depthwise]:
        margin = round_up(max(across - 1 for _, across in windows), lanes(limits))
        tall = rows + sum(down - 1 for down, _ in windows)
        plane = round_up(tall * (margin + round_up(width, lanes(limits))) + margin, LINE_FLOATS)
        band = (round_up(rows * width, LINE_FLOATS) | LINE_FLOATS) * bool(links.pointwise)  # odd lines spread over sets
        defines |= {"MARGIN": margin, "PLANE_FLOATS": plane, "BAND_FLOATS": band, "TALLEST_WINDOW": max(windows)[0]}
        floats += len(windows) * plane + problem.links[0].channels * band
    if links.pointwise:
        mr, nr = params["MR"], params["NV"] * lanes(limits)
        passed = [
            links.pointwise[0].depth,
            *(k.channels * (links.is_read(k) and not k.depthwise) for k in problem.links),
        ]
        panels_at = _starts(params["PANELS"] * (channels * nr + LINE_FLOATS) for channels in passed)[1:]
        tiles = (ceil_div(k.channels, mr) * (k.depth * mr + lanes(limits)) * (not k.depthwise) for k in problem.links)
        weights_at, floats = _starts(tiles), floats + panels_at[-1]
        defines |= {"PANELS_AT": ", ".join(map(str, panels_at)), "WEIGHTS_AT": ", ".join(map(str, weights_at))}
        even = not windows or height % params["BANDS"] == 0
        defines["WHOLE_PANELS"] = int(even and rows * width % nr == 0)
        defines["WEIGHT_ARGUMENTS(X)"] = " ".join(f"X({number})" for number in weights)
    defines["WORKSPACE_FLOATS"] = floats
    pack, packing = defines["PACK"], (threaded("pack", limits, *weights, count + 1),)
    sources = [
        (weights.index(k.weight.buffer), k.weight.dtype, k.weight.offset, k.weight.strides, k.channels, k.depth)
        for k in links.pointwise
    ]
    return Program(
        source=specialise(Path(__file__).with_name("chain.c"), defines),
        setup=packing * (pack == ONCE),
        launches=(*packing * (pack == EACH_RUN), threaded("chain", limits, *range(count + 2))),
        scratch=(*links.scratch, FLOAT_BYTES * floats * limits.units, FLOAT_BYTES * (weights_at[-1] if pack else 1)),
        layout=f"{sources} at {weights_at}, in tiles of {params['MR']}" if pack == ONCE else "",
    )


FAMILY = Family("chain", space, build)

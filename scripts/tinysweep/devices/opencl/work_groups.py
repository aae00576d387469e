"""The local sizes that an OpenCL launch can have, and the order in which a search should try them."""

from collections.abc import Collection, Sequence
from itertools import product
from math import log2, prod

from tinysweep.core.program import Size

Sizes = tuple[int, ...]


def padded(sizes: Sizes) -> Size:
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def dividing(grid: Sizes, most: int, most_by_axis: Sequence[int] = ()) -> list[Sizes]:
    """Every local size of 2 to `most` work-items that divides the grid."""
    groups: list[Sizes] = [()]
    for size, limit in zip(grid, (*most_by_axis, most, most, most), strict=False):
        parts = [part for part in range(1, min(size, limit, most) + 1) if size % part == 0]
        groups = [(*group, part) for group in groups for part in parts if prod(group) * part <= most]
    return [group for group in groups if prod(group) > 1]


def original(grid: Sizes, most: int) -> list[Sizes]:
    """What thneed's own search tries, less the sizes that do not divide the grid. `most` is the device's maximum."""
    tried: list[Sizes] = [(min(most, grid[0]), 1)] if len(grid) == 2 else []
    if len(grid) == 3:
        for y, z in product((16, grid[1], most), (4, 16, grid[2], most)):
            tried += [(x, y, z) for x in (max(1, most // (y * z)), grid[0], 4, 16, most)]
    fitting = (group for group in tried if not any(size % part for size, part in zip(grid, group, strict=True)))
    return [group for group in dict.fromkeys(fitting) if 1 < prod(group) <= most]


def nearest_first(groups: Collection[Sizes], best: Sizes | None) -> list[Sizes]:
    """Similar shapes take similar times. With no best yet, groups of about 64 that are long in x come first."""
    if best is None:
        return sorted(groups, key=lambda group: (abs(log2(prod(group) / 64)), -group[0]))

    def distance(group: Sizes) -> float:
        steps = [log2(part / other) for part, other in zip(group, best, strict=True)]
        return sum(map(abs, steps)) + abs(sum(steps))

    return sorted(groups, key=distance)

"""The kernel families for NVIDIA GPUs.

Each .cu file's header gives its tiling and parameters, and a .py file chooses them. Most take any sizes, strides,
offsets and broadcast batches, below about 2³¹ elements. Aligned operands move in 16-byte vectors, and others element by
element. Shared sums use no atomics, so results repeat exactly.
"""

from tinysweep.kernels.cuda import (
    attention,
    attention_warp,
    direct,
    linear,
    matvec,
    mma,
    planes,
    rows,
    siblings,
    split,
    strips,
    tiled,
    wgmma,
)
from tinysweep.kernels.cuda.overlap import spread
from tinysweep.kernels.cuda.product import with_batches_as_pixels
from tinysweep.kernels.family import Family


def _filling_tiles(family: Family) -> Family:
    return Family(
        family.name,
        lambda problem, limits: family.space(with_batches_as_pixels(problem), limits),
        lambda problem, *rest: family.build(with_batches_as_pixels(problem), *rest),
    )


_TILED = map(_filling_tiles, (wgmma.FAMILY, mma.FAMILY, tiled.FAMILY))
# The specialists come first: where one applies it usually wins, and `tiled` takes everything.
FAMILIES = spread(matvec.FAMILY, direct.FAMILY, *_TILED, split.FAMILY)
FUSED = {
    "chain": spread(planes.FAMILY, strips.FAMILY),
    "siblings": spread(*siblings.FAMILIES),
    "linear": spread(linear.FAMILY),
    "rows": spread(rows.FAMILY),
    "attention": spread(attention.DECODE, attention_warp.HOPPER, attention_warp.MMA, attention.FMA),
}

"""A rough running time for kernels built on pipeline.cuh and reduce.cuh. It only orders candidates.

The weights are in cycles of one multiprocessor, and were fitted to timings of many shapes on an H200.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tinysweep.core.program import Limits
from tinysweep.kernels.cuda import card, reduce
from tinysweep.kernels.cuda.card import WARP
from tinysweep.kernels.cuda.pipeline import OperandTile, tiles_per_block
from tinysweep.kernels.cuda.product import CudaProduct
from tinysweep.kernels.family import Defines, Params, best_first
from tinysweep.kernels.rounding import ceil_div

SCHEDULERS = 4
LINE_BYTES = 128
MOST_REGISTERS, MOST_COPIES = 240, 40  # per thread

# Issue slots of one warp.
PER_TILE, PER_COPY, PER_GATHER, PER_HELD_COPY = 33, 5.4, 12, 29
UNHIDDEN = 0.14  # the share of one warp's time that no other warp fills
# The memory system.
PER_SHARED_READ, PER_LINE, PER_BYTE, LATENCY = 2, 0.43, 0.028, 340
# Starting and finishing.
PER_WAVE, PER_PARTIAL_SUM, PER_RESULT, PER_SCALAR_RESULT = 2000, 0.085, 0.02, 0.2
CLUSTER_JOIN, PER_CLUSTER_SUM, SECOND_LAUNCH, PER_SPILLED_SUM, PER_PART = 480, 0.11, 1300, 0.24, 53


@dataclass(frozen=True)
class ThreadBlock:
    """What one block needs. `instructions` and `shared_reads` are one thread's, to multiply one tile."""

    a: OperandTile
    b: OperandTile
    threads: int
    registers: int
    shared_bytes: int
    partial_tiles: int  # that pass through shared memory at the end
    instructions: float
    shared_reads: float

    def resident(self, limits: Limits) -> int:
        return card.resident_blocks(limits, self.threads, self.registers, self.shared_bytes)

    def fits(self, limits: Limits) -> bool:
        copies = (self.a.copies + self.b.copies) // self.threads
        return self.registers <= MOST_REGISTERS and copies <= MOST_COPIES and self.resident(limits) > 0

    def defines(self) -> Defines:
        own = {
            "THREADS": self.threads,
            "SHARED_BYTES": self.shared_bytes,
            "STORES_DIRECTLY": int(not self.partial_tiles),
        }
        return {**own, **self.a.defines("A"), **self.b.defines("B")}


def _lines(stage: OperandTile) -> float:
    """How many cache lines the copies of one tile touch."""
    source = stage.source
    run = stage.depth if source.along_k else stage.rows
    if source.along_k != stage.k_major or (source.gathered and not source.along_k):
        run = min(run, 8 * stage.width)
    straddling = 1 if source.gathered or source.width * source.element_bytes == 16 else 1.5
    return straddling * stage.rows * stage.depth / min(run, LINE_BYTES // source.element_bytes)


def _finishing(product: CudaProduct, params: Params, block: ThreadBlock, blocks: int) -> float:
    sums, split = blocks * params["BM"] * params["BN"], params["SPLIT"]
    reducing = sums * PER_PARTIAL_SUM * block.partial_tiles
    storing = sums * (PER_RESULT if product.out_width >= 4 else PER_SCALAR_RESULT)
    if params["CLUSTER"]:
        return reducing + storing / split + CLUSTER_JOIN + sums * PER_CLUSTER_SUM
    return reducing + storing + (split > 1) * (SECOND_LAUNCH + sums * PER_SPILLED_SUM + split * PER_PART)


def cycles(product: CudaProduct, limits: Limits, params: Params, block: ThreadBlock) -> float:
    stages, warps = (block.a, block.b), block.threads // WARP
    blocks = reduce.blocks_per_unit(limits, product.tiles(params["BM"], params["BN"]), params)
    resident = min(blocks, block.resident(limits))
    waves, tiles = ceil_div(blocks, resident), tiles_per_block(product, params["BK"], params["SPLIT"])

    copying = sum(s.copies * (PER_COPY + PER_GATHER * s.source.gathered + PER_HELD_COPY * s.held) for s in stages)
    instructions = block.instructions + PER_TILE + copying / block.threads
    bottlenecks = (
        instructions * (blocks * ceil_div(resident * warps, SCHEDULERS) / resident + UNHIDDEN * waves),
        blocks * (warps * block.shared_reads * PER_SHARED_READ + PER_LINE * sum(map(_lines, stages))),
        blocks * PER_BYTE * sum(s.rows * s.depth * s.source.element_bytes for s in stages),
        waves * LATENCY / (1 if block.a.held or block.b.held else params["STAGES"] - 1),
    )
    # Between their maximum and their sum: the four overlap, though never perfectly.
    per_tile: float = sum(time**3 for time in bottlenecks) ** (1 / 3)
    return tiles * per_tile + waves * PER_WAVE + _finishing(product, params, block, blocks)


def rank(
    product: CudaProduct,
    limits: Limits,
    options: Iterable[Params],
    block_of: Callable[[CudaProduct, Params], ThreadBlock],
) -> list[Params]:
    """The options that fit the card, the fastest first."""
    blocks = ((params, block_of(product, params)) for params in options)
    timed = [(cycles(product, limits, params, block), params) for params, block in blocks if block.fits(limits)]
    return best_first(timed)

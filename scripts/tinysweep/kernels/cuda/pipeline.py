"""How an operand's tiles lie in shared memory: the Python side of pipeline.cuh."""

from dataclasses import dataclass

from tinysweep.kernels.cuda.product import CudaProduct, Source
from tinysweep.kernels.family import Defines, Params
from tinysweep.kernels.rounding import ceil_div


@dataclass(frozen=True)
class OperandTile:
    """One operand's part of a stage. Sizes are in elements."""

    source: Source
    rows: int
    depth: int
    k_major: bool
    width: int
    padding: int

    @property
    def pitch(self) -> int:
        return (self.depth if self.k_major else self.rows) + self.padding

    @property
    def size(self) -> int:
        return (self.rows if self.k_major else self.depth) * self.pitch

    @property
    def copies(self) -> int:
        return self.rows * self.depth // self.width

    @property
    def held(self) -> bool:
        """Whether its copies pass through registers even on cards that have asynchronous ones."""
        transposed = self.width > 1 and self.source.along_k != self.k_major
        return transposed or self.width * self.source.element_bytes < 4

    def defines(self, name: str) -> Defines:
        return {
            f"{name}_WIDTH": self.width,
            f"{name}_READ_ALONG_K": int(self.source.along_k),
            f"{name}_K_MAJOR": int(self.k_major),
            f"{name}_PITCH": self.pitch,
            f"{name}_EARLY": int(self.source.operand.constant),
        }


def tiles_per_block(product: CudaProduct, depth: int, split: int) -> int:
    return ceil_div(ceil_div(product.k, depth), split)


def ring_size(product: CudaProduct, params: Params, a: OperandTile, b: OperandTile) -> int:
    return min(params["STAGES"], tiles_per_block(product, params["BK"], params["SPLIT"])) * (a.size + b.size)


def tile_sizes(extent: int, sizes: tuple[int, ...]) -> list[int]:
    """Those of the ascending `sizes` that are not larger than the first one to cover `extent`."""
    cover = next((size for size in sizes if size >= extent), sizes[-1])
    return [size for size in sizes if size <= cover]

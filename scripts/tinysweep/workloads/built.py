"""What a workload's `build` returns, and the seeded inputs that the built-in kinds share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tinygrad import Tensor

from tinysweep.bridge.tracing import Trace
from tinysweep.config.workloads import AttentionDef, GgufDef, TorchDef
from tinysweep.core.plan import Stretch
from tinysweep.graph.ast import ML_TYPES, numpy_dtype
from tinysweep.graph.bounded import Array


@dataclass(frozen=True)
class Built:
    outputs: Sequence[Tensor]  # unrealised
    reference: Callable[[], Sequence[Array]] | None = None  # the same outputs, by a route that avoids tinygrad
    inputs: Mapping[str, Tensor] = field(default_factory=dict)  # what changes from run to run, by name
    onnx: Path | None = None  # the file that the peer should run
    onnx_inputs: Mapping[str, Array] = field(default_factory=dict)
    torch: TorchDef | AttentionDef | None = None  # what `onnx` was made from, into a temporary folder of its own
    names: Sequence[str] = ()  # of the outputs, where they have any
    fixed: Collection[str] = ()  # the inputs whose values have been used already
    gguf: GgufDef | None = None  # for the peer
    shared: Mapping[str, Tensor] = field(default_factory=dict)  # what the other steps of this `origin` work on too
    origin: str = ""
    parts: tuple[str, ...] = ()  # what the names of those steps' workloads add to this one's
    stretch: Stretch | None = None
    trace: Trace | None = None  # of what has been scheduled already


class Inputs:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)

    def normal(self, *shape: int, dtype: str = "float32") -> tuple[Tensor, Array]:
        """N(0,1), realised, and the same values in float64."""
        values = self._rng.standard_normal(shape, np.float32).astype(numpy_dtype(dtype))
        # tinygrad takes only NumPy's own types from an array.
        tensor = Tensor(values.tobytes(), dtype=dtype).reshape(shape) if dtype in ML_TYPES else Tensor(values)
        return tensor.realize(), values.astype(np.float64)

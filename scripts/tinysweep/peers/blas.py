"""The BLAS that NumPy ships, which is OpenBLAS in its wheels."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from tinysweep.devices.launcher import Launcher
from tinysweep.graph.bounded import Array
from tinysweep.peers.layers import Layer, Stage, Tensor, as_product, rearranged
from tinysweep.peers.library import Library, Peer, best_thread_count
from tinysweep.peers.tail import Unsuited

NAMES = {"openblas": "OpenBLAS", "mkl": "MKL", "blis": "BLIS"}


class Blas(Library):
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        info = next((pool for pool in threadpool_info() if pool["user_api"] == "blas"), None)
        self.methods = (NAMES.get(info["internal_api"], info["internal_api"]),) if info else ()
        if info:
            self._detail = f"{info['version']}, {info.get('architecture')} kernels"

    def layer(self, stage: Stage, method: str) -> Layer:
        layer = as_product(stage, "float32")
        if any(op not in ("add", "mul", "relu") for op, _ in layer.tail):
            raise Unsuited("NumPy has no such activation")
        return layer

    def build(self, layers: Sequence[Layer], methods: Sequence[str], wanted: Sequence[int]) -> Peer:
        stored = [np.zeros(layer.out.stored_shape, np.float32) for layer in layers]
        outs = [array.transpose(layer.out.from_stored) for array, layer in zip(stored, layers, strict=True)]

        def value(tensor: Tensor | float | None) -> Array | float:
            if not isinstance(tensor, Tensor):
                return tensor or 0.0
            if isinstance(tensor.data, int):
                return rearranged(outs[tensor.data], layers[tensor.data].out, tensor, np.transpose, np.reshape)
            return tensor.values

        steps: list[Callable[[], object]] = []
        for layer, out in zip(layers, outs, strict=True):
            steps.append(partial(np.matmul, value(layer.left), value(layer.right), out))
            if layer.bias is not None:
                steps.append(partial(np.add, out, layer.bias, out=out))
            for op, arg in layer.tail:
                steps.append(
                    partial({"add": np.add, "mul": np.multiply, "relu": np.maximum}[op], out, value(arg), out=out)
                )

        def run() -> list[Array]:
            for step in steps:
                step()
            return [stored[place] for place in wanted]

        def with_threads(count: int) -> Callable[[], object]:
            threadpool_limits(count, "blas")  # for the whole process, which times one such peer at a time
            return steps[0] if len(steps) == 1 else run

        count = best_thread_count(self._launcher.limits.units, with_threads)
        return Peer(self._launcher.foreign(with_threads(count)), run, f"{self._detail}, {count} threads")

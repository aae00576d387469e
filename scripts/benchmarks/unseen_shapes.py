"""Seeded shapes that no family was tuned on, as many of each kind, as one workload with a kernel for each."""

from collections.abc import Callable
from math import exp, log
from random import Random

from tinygrad import Tensor

from tinysweep.workloads.built import Inputs


class Shapes:
    def __init__(self, seed: int) -> None:
        self._rng, self._inputs = Random(seed), Inputs()

    def size(self, low: int, high: int) -> int:
        """Even on a log scale. Half are left as they fall, odd or not, and half are made multiples of 8."""
        size = round(exp(self._rng.uniform(log(low), log(high))))
        return size if self._rng.random() < 0.5 else max(8, size // 8 * 8)

    def tensor(self, *shape: int, transposable: bool = False) -> Tensor:
        if transposable and self._rng.random() < 0.4:
            return self._inputs.normal(*shape[:-2], shape[-1], shape[-2])[0].transpose(-1, -2)
        return self._inputs.normal(*shape)[0]

    def matmul(self) -> Tensor:
        batch = self._rng.choice([(), (), (self.size(2, 12),)])
        m, n, k = (self.size(48, 384 if batch else 1536) for _ in range(3))
        return self.tensor(*batch, m, k, transposable=True) @ self.tensor(*batch, k, n, transposable=True)

    def matvec(self) -> Tensor:
        n, k = self.size(256, 4096), self.size(256, 4096)
        return self.tensor(1, k) @ self.tensor(k, n, transposable=True)

    def _conv(self, channels: int, weight: tuple[int, int, int, int], stride: int) -> Tensor:
        image = self.tensor(1, channels, self.size(12, 80), self.size(12, 80))
        bias = self.tensor(weight[0]) if self._rng.random() < 0.5 else None
        out = image.conv2d(self.tensor(*weight), bias, channels // weight[1], stride, padding=weight[2] // 2)
        out = out.relu() if self._rng.random() < 0.3 else out
        return out.permute(0, 2, 3, 1).contiguous() if self._rng.random() < 0.3 else out

    def pointwise(self) -> Tensor:
        channels = self.size(24, 512)
        return self._conv(channels, (self.size(24, 512), channels, 1, 1), 1)

    def depthwise(self) -> Tensor:
        channels, taps = self.size(24, 512), self._rng.choice([3, 3, 5, 7])
        return self._conv(channels, (channels, 1, taps, taps), self._rng.choice([1, 1, 2]))

    def dense(self) -> Tensor:
        channels, taps = self.size(8, 192), self._rng.choice([3, 3, 5])
        return self._conv(channels, (self.size(16, 192), channels, taps, taps), self._rng.choice([1, 1, 2]))


def build(seed: int = 1225, each: int = 4) -> list[Tensor]:
    shapes = Shapes(seed)
    kinds: list[Callable[[], Tensor]] = [shapes.matmul, shapes.matvec, shapes.pointwise, shapes.depthwise, shapes.dense]
    return [kind() for kind in kinds for _ in range(each)]


def thirty_more() -> list[Tensor]:
    return build(seed=1231, each=6)

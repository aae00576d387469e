"""One training step of a small convolutional network: captured, tuned and loaded, against PyTorch's.

usage: python scripts/benchmarks/training_step.py [BUDGET_SECONDS]

It needs the extra `torch`, and writes to the working folder.
"""

import subprocess
import sys
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from in_turn import medians_us
from tinygrad import Context, Tensor, nn
from torch.nn import functional

import tinysweep

BATCH, SIZE, CHANNELS, CLASSES, RATE = 32, 32, (3, 32, 64, 64), 10, 0.01
rng = np.random.default_rng(0)
SHAPES = [*((out, own, 3, 3) for own, out in pairwise(CHANNELS)), (CLASSES, CHANNELS[-1] * (SIZE // 8) ** 2)]
WEIGHTS = [rng.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5) for shape in SHAPES]
IMAGES = rng.standard_normal((BATCH, CHANNELS[0], SIZE, SIZE), np.float32)
LABELS = rng.integers(0, CLASSES, BATCH, np.int32)


def capture(path: str) -> None:
    *filters, last = weights = [Tensor(values).realize() for values in WEIGHTS]
    optimiser = nn.optim.SGD(weights, RATE)

    def step(x: Tensor, labels: Tensor) -> Tensor:
        optimiser.zero_grad()
        for weight in filters:
            x = x.conv2d(weight, padding=1).relu().max_pool2d()  # type: ignore[assignment]
        loss = (x.flatten(1) @ last.T).sparse_categorical_crossentropy(labels).backward()
        return loss.realize(*optimiser.schedule_step())

    with Context(TRAINING=1):
        tinysweep.capture(step, Tensor(IMAGES), Tensor(LABELS)).save(path)


def main(budget: str = "60") -> None:
    with tinysweep.compiling():
        capture("step.pkl")
    command = ["run", "step.pkl", "--budget", budget, "--config", "devices=cpu"]
    subprocess.run([sys.executable, "-m", "tinysweep", *command], check=True)
    ours = tinysweep.load("results/local", "step")
    *filters, last = weights = [torch.tensor(values, requires_grad=True) for values in WEIGHTS]
    optimiser, images, labels = torch.optim.SGD(weights, RATE), torch.tensor(IMAGES), torch.tensor(LABELS).long()

    def theirs(layout: torch.memory_format = torch.contiguous_format) -> float:
        optimiser.zero_grad()
        x = images.contiguous(memory_format=layout)
        for weight in filters:
            x = functional.max_pool2d(functional.conv2d(x, weight, padding=1).relu(), 2)
        (loss := functional.cross_entropy(x.flatten(1) @ last.T, labels)).backward()
        optimiser.step()
        return float(loss.item())

    theirs()  # a capture starts after one step
    for _ in range(3):
        [loss] = ours(IMAGES, LABELS).values()
        np.testing.assert_allclose(loss, theirs(), 1e-4)
    own, channels_last = partial(ours, IMAGES, LABELS), partial(theirs, torch.channels_last)
    times = medians_us({"tinysweep": own, "PyTorch": theirs, "PyTorch, channels last": channels_last})
    for name, time_us in times.items():
        print(f"{name}: {time_us / 1e3:.2f} ms, {time_us / times['tinysweep']:.2f} times ours")


if __name__ == "__main__":
    main(*sys.argv[1:])

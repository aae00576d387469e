"""Records FastViT's stage on an OpenCL device, plays it on a new input against NumPy, and tunes it.

usage: python scripts/benchmarks/thneed_fastvit.py DEVICE [SECONDS]   (for each launch; 0 leaves the tuning out)
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from tinysweep import thneed
from tinysweep.measure.verify.comparison import relative_error
from tinysweep.thneed.listing import describe_play, describe_tuning
from tinysweep.workloads.conv2d import convolve
from tinysweep.workloads.fastvit import INPUT, STAGE


def main(device: str, seconds: str = "5") -> None:
    rng = np.random.default_rng(0)  # the workload's own draws: its input, then its weights
    _, *weights = (rng.standard_normal(shape, np.float32) for shape in (INPUT, *STAGE))
    inputs = {"input": rng.standard_normal(INPUT, np.float32)}
    expected = inputs["input"].astype(np.float64)
    for weight in weights:
        expected = convolve(expected, weight, (weight.shape[2] // 2,) * 2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stage.thneed")
        print(*thneed.save("fastvit_stage1", path, device), sep="\n")
        played = thneed.run(path, inputs, warm=True)
        print(describe_play(played, profile=True))
        print(f"on a new input, it is {relative_error(played.outputs[0], expected):.2g} from NumPy", flush=True)
        if float(seconds):
            print(describe_tuning(thneed.tune(path, path, seconds=float(seconds))))


if __name__ == "__main__":
    main(*sys.argv[1:])

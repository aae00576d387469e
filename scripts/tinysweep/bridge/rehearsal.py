"""Importing this schedules and lowers a small kernel, on no device.

tinygrad compiles each rewrite rule on its first use, which takes longer than its import. Workers that are forked
afterwards inherit the result.
"""

from tinygrad import Tensor
from tinygrad.codegen import do_to_program
from tinygrad.helpers import Context, Target
from tinygrad.renderer.cstyle import OpenCLRenderer


def _rehearse() -> None:
    with Context(IMAGE=0, NOLOCALS=0):
        image, weight = Tensor.empty(1, 2, 4, 4, device="NULL"), Tensor.empty(4, 2, 1, 3, device="NULL")
        [call] = image.conv2d(weight, padding=(0, 1)).relu().schedule_linear().src
        do_to_program(call.src[0], OpenCLRenderer(Target("CL")))


_rehearse()

"""tinygrad's Hexagon renderer, with its two faults mended, and the hardware that it renders for.

tinygrad declares vectors aligned and loads them from any address, and its `round` and `trunc` call `truncf`, which does
not link.
"""

import re
from types import SimpleNamespace
from typing import Any

from tinygrad.device import Compiler, Device
from tinygrad.dtype import AddrSpace, DType, dtypes
from tinygrad.helpers import Target
from tinygrad.renderer.cstyle import ClangRenderer
from tinygrad.runtime import ops_dsp
from tinygrad.uop.ops import Ops, UOp

from tinysweep.bridge.general import GeneralLauncher
from tinysweep.core.errors import UserError
from tinysweep.core.program import Launch, Limits, Program
from tinysweep.devices import CompileError
from tinysweep.devices import target as devices
from tinysweep.devices.dsp.compiler import compile_shared
from tinysweep.devices.dsp.target import LIMITS, identity_of
from tinysweep.devices.launcher import GUARD

# From 2**23 on, every float is whole. NaN fails the comparison, and stays.
TRUNC = """static inline float trunc_float(float x) {
  return __builtin_fabsf(x) < 0x1p23f ? __builtin_copysignf((float)(int)x, x) : x;
}
static inline double trunc_double(double x) {
  return __builtin_fabs(x) < 0x1p52 ? __builtin_copysign((double)(long long)x, x) : x;
}"""


def _trunc(value: str, dtype: DType) -> str:
    return f"trunc_{'double' if dtype == dtypes.float64 else 'float'}({value})"


class DSPRenderer(ops_dsp.DSPRenderer):
    """Renders the kernel alone, so that the simulator and the hardware run the same text."""

    # tinygrad calls truncf, and there is no C library to link it from.
    code_for_op = {**ops_dsp.DSPRenderer.code_for_op, Ops.TRUNC: _trunc}

    def __init__(self, target: Target) -> None:
        self.target, self.compiler = target, Compiler()

    def render_vector_prefix(self, dt: DType, count: int) -> str:
        """As under ALIGNED=0. tinygrad loads vectors from any address, and an aligned HVX load drops its low bits."""
        return re.sub(r"aligned\(\d+\)", "aligned(1)", super().render_vector_prefix(dt, count))

    def _render_defines(self, uops: list[UOp]) -> list[str]:
        return [*ClangRenderer._render_defines(self, uops), *[TRUNC] * any(uop.op is Ops.TRUNC for uop in uops)]

    def _render_entry(self, function_name: str, bufs: Any) -> str:
        return ""


def with_entry(source: str, launch: Launch) -> str:
    """Adds tinygrad's FastRPC entry point, which maps the buffers and times the call."""
    stock = ops_dsp.DSPRenderer(Target("DSP"))
    buffers: Any = [("", (SimpleNamespace(addrspace=AddrSpace.GLOBAL), True))] * len(launch.args)
    entry = stock._render_entry(launch.entry, buffers)
    # tinygrad maps a view's size from the start of its allocation, and ours lie between guard bands.
    entry = re.sub(r"HAP_mmap\(0,sz_or_val_(\d+),", rf"HAP_mmap(0,off\1+sz_or_val_\1+{GUARD},", entry)
    entry = re.sub(r"HAP_munmap\(buf_(\d+), \w+\)", rf"HAP_munmap(buf_\1-off\1, off\1+sz_or_val_\1+{GUARD})", entry)
    return "\n".join([source, *stock._render_defines([]), entry])


class Dsp(devices.Target):
    """The hardware, through tinygrad's runtime. It has never been run."""

    def identify(self) -> devices.Identity:
        if self.device.compile_only:
            return identity_of(self.device.cc, "none")
        try:
            Device["DSP"]
        except Exception as error:
            raise UserError(f"tinygrad cannot open the DSP ({error}): without one, use `dsp_sim`") from None
        return identity_of(self.device.cc, "tinygrad's DSP runtime")

    def compile(self, program: Program, limits: Limits) -> bytes:
        if len(program.setup) + len(program.launches) != 1:
            raise CompileError("a library for the DSP has one entry point, so it takes one launch")
        stock = ops_dsp.DSPCompiler()  # its linker script lasts as long as it does
        return compile_shared(with_entry(program.source, *program.launches), self.device.cc, stock.link_ld.name)

    def launcher(self) -> GeneralLauncher:
        return GeneralLauncher(LIMITS, "DSP")

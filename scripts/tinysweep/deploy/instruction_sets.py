"""What an export for the CPU may be built for. Its kernels are right on any of these, and fastest on their own."""

from typing import NamedTuple

from tinysweep.core.errors import UserError
from tinysweep.core.plan import Plan
from tinysweep.devices import host


class InstructionSet(NamedTuple):
    arch: str
    vector_bytes: int
    flags: str
    # On x86: CPUID's leaf 1 ECX, leaf 7 EBX and leaf 7 ECX, and the registers that the system saves. On Arm: AT_HWCAP.
    bits: tuple[int, ...]
    extra: str = ""  # as /proc/cpuinfo names it


def _bits(*places: int) -> int:
    return sum(1 << place for place in places)


_FMA_MOVBE_XSAVE_AVX_F16C, _BMI_AVX2 = _bits(12, 22, 27, 28, 29), _bits(3, 5, 8)
_V4 = _FMA_MOVBE_XSAVE_AVX_F16C, _BMI_AVX2 | _bits(16, 17, 28, 30, 31)
_V4_FLAGS = "-march=x86-64-v4 -mprefer-vector-width=512"
INSTRUCTION_SETS = {
    "x86-64": InstructionSet("x86_64", 16, "-march=x86-64", (0, 0, 0, 0)),
    "x86-64-v3": InstructionSet("x86_64", 32, "-march=x86-64-v3", (_FMA_MOVBE_XSAVE_AVX_F16C, _BMI_AVX2, 0, 0x6)),
    "x86-64-v4": InstructionSet("x86_64", 64, _V4_FLAGS, (*_V4, 0, 0xE6)),
    "x86-64-v4+vnni": InstructionSet("x86_64", 64, f"{_V4_FLAGS} -mavx512vnni", (*_V4, 1 << 11, 0xE6), "avx512_vnni"),
    "aarch64": InstructionSet("aarch64", 16, "-march=armv8-a", (0,)),
    "aarch64+dotprod": InstructionSet("aarch64", 16, "-march=armv8.2-a+dotprod+fp16", (_bits(9, 10, 20),), "asimddp"),
}


def chosen_set(plan: Plan, name: str | None) -> str:
    """By default, the nearest to the processor that the plan was tuned on."""
    if name is not None:
        if name not in INSTRUCTION_SETS:
            raise UserError(f"{name!r} is not an instruction set: choose one of {', '.join(INSTRUCTION_SETS)}")
        return name
    extras = ("", *(host.features() if plan.hardware == host.processor() else ()))
    return [
        known
        for known, each in INSTRUCTION_SETS.items()
        if each.arch == plan.limits.arch and each.vector_bytes <= plan.limits.vector_bytes and each.extra in extras
    ][-1]

"""C for the Hexagon DSP, with the flags that tinygrad uses: a program for qemu, or a library for the hardware."""

from functools import cache
from pathlib import Path

from tinysweep.core.program import Program
from tinysweep.devices import clang

ARCH = "hexagonv65"
FLAGS: tuple[str, ...] = (
    "--target=hexagon",
    f"-mcpu={ARCH}",
    "-mhvx=v65",
    "-mhvx-length=128b",
    "-fno-stack-protector",
    *clang.FLAGS,
)
# The one flag that is not tinygrad's. This pass joins bit fields, and takes nine tenths of the time on a wide kernel.
FLAGS += ("-mllvm", "-hexagon-insert=false")
HARNESS = Path(__file__).with_name("simulator.c")


def compile_object(source: str, cc: str | None, assembly: bool = False) -> bytes:
    return clang.run_tool([*clang.command(cc), "-S" if assembly else "-c", "-x", "c", *FLAGS, "-", "-o", "-"], source)


@cache
def _harness(cc: str | None) -> bytes:
    return compile_object(HARNESS.read_text("utf-8"), cc)


def compile_simulated(program: Program, cc: str | None) -> bytes:
    adapters = ", ".join(map(clang.adapter_name, clang.entries(program).values()))
    table = f"void (*const tinysweep_entries[])(void **, int, int) = {{{adapters}}};\n"
    return clang.link([compile_object(clang.with_adapters(program) + table, cc), _harness(cc)], "-static")


def compile_shared(source: str, cc: str | None, linker_script: str) -> bytes:
    return clang.link([compile_object(source, cc)], "-shared", "-T", linker_script)

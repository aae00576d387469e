"""C to a shared library for this processor, with the flags that tinygrad uses."""

import platform

from tinysweep.core.errors import UserError
from tinysweep.core.program import Program
from tinysweep.devices import host
from tinysweep.devices.cache import cached
from tinysweep.devices.clang import FLAGS, command, fingerprint, link, run_tool, with_adapters

NATIVE = {
    "x86_64": ("--target=x86_64-none-unknown-elf", "-march=native"),
    "aarch64": ("--target=arm64-none-unknown-elf", "-mcpu=native", "-ffixed-x18"),
}


def compile_object(source: str, cc: str | None = None, assembly: bool = False) -> bytes:
    if platform.system() != "Linux" or platform.machine() not in NATIVE:
        raise UserError(f"the CPU launcher needs Linux on {' or '.join(NATIVE)}")
    stop = ("-S", "-fverbose-asm") if assembly else ("-c",)
    return run_tool([*command(cc), *stop, "-x", "c", *FLAGS, *NATIVE[platform.machine()], "-", "-o", "-"], source)


def compile_library(source: str, cc: str | None = None) -> bytes:
    # -Bsymbolic: a kernel that is called `index` or `read` must not bind to the C library's.
    return link([compile_object(source, cc)], "-shared", "-Bsymbolic", "-z", "noexecstack")


def kept_library(source: str, cc: str | None = None) -> bytes:
    return cached(lambda: compile_library(source, cc), source, *command(cc), fingerprint(cc), *FLAGS, *host.features())


def compile_c(program: Program, cc: str | None = None) -> bytes:
    return compile_library(with_adapters(program), cc)

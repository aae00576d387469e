"""C to a shared library for this processor, with the flags that tinygrad uses."""

import platform
from pathlib import Path
from tempfile import NamedTemporaryFile

from tinysweep.core.errors import UserError
from tinysweep.core.program import Program
from tinysweep.devices import host
from tinysweep.devices.cache import cached
from tinysweep.devices.clang import FLAGS, command, fingerprint, link, run_tool, with_adapters, zig

NATIVE = {
    "x86_64": ("--target=x86_64-none-unknown-elf", "-march=native"),
    "aarch64": ("--target=arm64-none-unknown-elf", "-mcpu=native", "-ffixed-x18"),
}
# -Bsymbolic: a kernel that is called `index` or `read` must not bind to the C library's.
SHARED = ("-shared", "-Bsymbolic", "-z", "noexecstack")


def compile_object(source: str, cc: str | None = None, assembly: bool = False) -> bytes:
    if platform.system() != "Linux" or platform.machine() not in NATIVE:
        raise UserError(f"the CPU launcher needs Linux on {' or '.join(NATIVE)}")
    stop = ("-S", "-fverbose-asm") if assembly else ("-c",)
    return run_tool([*command(cc), *stop, "-x", "c", *FLAGS, *NATIVE[platform.machine()], "-", "-o", "-"], source)


def compile_library(source: str, cc: str | None = None) -> bytes:
    return link([compile_object(source, cc)], *SHARED)


def kept_library(source: str, cc: str | None = None, made: bytes = b"") -> bytes:
    """`made` is the library, where the caller has it already."""
    key = source, *command(cc), fingerprint(cc), *FLAGS, host.processor(), *host.features()
    return cached(lambda: made or compile_library(source, cc), *key)


def kept_runtime(source: str) -> bytes:
    """For plain C with no vectors, which any compiler builds: a machine with a GPU need not have clang."""
    cc = None if zig() else "cc"
    arguments = [*command(cc), "-c", "-x", "c", *FLAGS, "-", "-o"]

    def make() -> bytes:
        with NamedTemporaryFile(prefix="tinysweep-") as file:
            run_tool([*arguments, file.name], source)
            return link([Path(file.name).read_bytes()], *SHARED)

    return cached(make, source, *arguments, fingerprint(cc), platform.machine())


def compile_c(program: Program, cc: str | None = None) -> bytes:
    return compile_library(with_adapters(program), cc)

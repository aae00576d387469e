"""LLVM IR, assembly or HIP to a code object for an AMD GPU. It needs no ROCm: any clang has the back end."""

import re
from collections.abc import Iterable

from tinysweep.devices import clang

TRIPLE = "--target=amdgcn-amd-amdhsa"
ASSEMBLY = re.compile(r"^\s*\.(amdhsa_kernel|amdgcn_target|text)\b", re.MULTILINE)
IR = re.compile(r"^define amdgpu_kernel ", re.MULTILINE)


def compile_object(source: str, arch: str, cc: str | None, assembly: bool = False) -> bytes:
    """The text says which language it is in."""
    if ASSEMBLY.search(source):
        if assembly:
            return source.encode()
        language = ["-x", "assembler-with-cpp", TRIPLE, f"-mcpu={arch}", "-nogpulib"]
    elif IR.search(source):
        language = ["-x", "ir", TRIPLE, f"-mcpu={arch}", "-mcumode", "-nogpulib", "-O2"]
    else:
        language = ["-x", "hip", f"--offload-arch={arch}", "--offload-device-only", "--no-gpu-bundle-output"]
        language += ["-mcumode", "-nogpulib", "-nogpuinc", "-O2"]
        if not assembly:  # on its own, clang would look for a linker
            return compile_object(compile_object(source, arch, cc, assembly=True).decode(), arch, cc)
    return clang.run_tool([*clang.command(cc), "-S" if assembly else "-c", *language, "-", "-o", "-"], source)


def compile_amd(source: str, entries: Iterable[str], arch: str, cc: str | None) -> bytes:
    """An entry without a kernel descriptor is a link error."""
    wanted = [f"--defsym=tinysweep_{entry}={entry}.kd" for entry in entries]
    return clang.link([compile_object(source, arch, cc)], "-shared", "--no-undefined", *wanted)

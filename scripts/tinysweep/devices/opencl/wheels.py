"""What OpenCL needs on a machine that has only the wheels of the `opencl` extra."""

import atexit
import os
import shlex
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

from tinysweep.devices.clang import zig

# Such a machine has no libraries to link against either, and a kernel finds them in the process that loads it.
LINKER = """#!/bin/sh
for word; do shift; case $word in -l*) ;; *) set -- "$@" "$word" ;; esac; done
exec {zig} ld.lld "$@"
"""


def offer_linker() -> None:
    """PoCL runs `ld` on every kernel, and aborts without one. The ziglang wheel's serves."""
    if shutil.which("ld") or not find_spec("pocl_binary_distribution") or (program := zig()) is None:
        return
    linker = Path(tempfile.mkdtemp(prefix="tinysweep-"), "ld")
    atexit.register(shutil.rmtree, linker.parent, ignore_errors=True)
    linker.write_text(LINKER.format(zig=shlex.quote(str(program))), "utf-8")
    linker.chmod(0o700)
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(linker.parent)])


def loader_variables(package: Path) -> dict[str, str]:
    """Sends tinygrad to the loader in pyopencl's wheel: the system may have none, and only this one sees PoCL's."""
    loaders = sorted([*package.glob(".libs/libOpenCL*"), *package.parent.glob("pyopencl.libs/libOpenCL*")])
    return {"OPENCL_PATH": os.environ.get("OPENCL_PATH") or str(loaders[0])} if loaders else {}

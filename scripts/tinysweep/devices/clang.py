"""The clang and the linker that the CPU, the DSP and AMD's GPUs share."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from tinysweep.core.errors import UserError
from tinysweep.core.program import Launch, Program
from tinysweep.devices import CompileError

FLAGS = ("-O2", "-fPIC", "-ffreestanding", "-fno-math-errno", "-nostdlib", "-fno-ident")
THREAD_ARGUMENTS = {"once": (), "thread": ("thread",), "thread_and_count": ("thread", "threads")}


def zig() -> Path | None:
    package = find_spec("ziglang")
    return Path(package.origin).with_name("zig") if package and package.origin else None


def command(cc: str | None) -> list[str]:
    """The clang to run: the device's `cc`, or else the one inside the ziglang wheel."""
    if cc is None:
        if (path := zig()) is None:
            raise UserError("there is no C compiler: `pip install ziglang`, or name a clang in the device's `cc`")
        return [
            str(path),
            "clang",
            "-isystem",
            str(path.parent / "lib/include"),
        ]  # stdint.h, immintrin.h and their like
    cc = os.path.expanduser(cc)
    words = [cc] if shutil.which(cc) else shlex.split(cc)
    if not words or not shutil.which(words[0]):
        raise UserError(f"the C compiler {cc!r} was not found: install it, or remove `cc` to use the ziglang wheel")
    return words


def if_present(cc: str | None) -> str | None:
    """A run's own clang may have been left behind on its machine."""
    try:
        return cc if command(cc) else None
    except UserError:
        return None


def fingerprint(cc: str | None) -> str:
    """Changes when the compiler's file does: a wrapper script can add -O0 and still print the same version."""
    file = Path(shutil.which(command(cc)[0]) or "").stat()
    return f"{file.st_size}:{file.st_mtime_ns}"


def run_tool(arguments: list[str], source: str = "") -> bytes:
    done = subprocess.run(arguments, input=source.encode(), capture_output=True, check=False)
    if done.returncode:
        raise CompileError(done.stderr.decode(errors="replace").strip() or f"{arguments[0]} exited {done.returncode}")
    return done.stdout


def version(cc: str | None, test: Callable[[], object], language: str) -> str:
    """The compiler's name, once it has passed the test."""
    words = command(cc)
    try:
        name = run_tool([*words, "--version"]).decode(errors="replace").partition("\n")[0]
        test()
    except (CompileError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{words[0]} is not a working clang for {language}: {cause}") from None
    return name if cc else f"{name} (ziglang)"


def link(objects: Sequence[bytes], *flags: str) -> bytes:
    linker = [str(path), "ld.lld"] if (path := zig()) else [shutil.which("ld.lld") or "ld"]
    with tempfile.TemporaryDirectory(prefix="tinysweep-") as folder:
        files, linked = [Path(folder, f"{number}.o") for number in range(len(objects))], Path(folder, "kernel")
        for file, code in zip(files, objects, strict=True):
            file.write_bytes(code)
        run_tool([*linker, *flags, *map(str, files), "-o", str(linked)])
        return linked.read_bytes()


def entries(program: Program) -> dict[str, Launch]:
    """One launch for each function that is called."""
    return {launch.entry: launch for launch in (*program.setup, *program.launches)}


def adapter_name(launch: Launch) -> str:
    return f"tinysweep_{launch.entry}"


def with_adapters(program: Program) -> str:
    """Each entry gets an adapter with the launcher's signature, so a wrong argument list is a compile error."""
    text = program.source
    for entry, launch in entries(program).items():
        arguments = ", ".join([*(f"buffers[{i}]" for i in range(len(launch.args))), *THREAD_ARGUMENTS[launch.call]])
        text += f"\nvoid {adapter_name(launch)}(void **buffers, int thread, int threads) {{ {entry}({arguments}); }}\n"
    return text

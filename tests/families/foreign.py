"""Runs a kernel's first candidate as a program of its own, built by another compiler or for another processor."""

import subprocess

import numpy as np

from families.scheduled import machine, programs
from tinysweep.devices import clang
from tinysweep.measure.verify.cases import expected_of
from tinysweep.measure.verify.comparison import compare


def standalone(program, kernel):
    """A program for Linux with no library, which reads the buffers from stdin and writes the output to stdout."""
    sizes = [*(data.nbytes for data in kernel.real), *program.scratch]
    lines = [f"static char b{n}[{size}] __attribute__((aligned(64)));" for n, size in enumerate(sizes)]
    body = [f"fill(b{n}, {data.nbytes});" for n, data in enumerate(kernel.real)]
    for launch in (*program.setup, *program.launches):
        args, parts = ", ".join(f"(void *)b{n}" for n in launch.args), launch.global_size[0]
        body.append(f"for (int t = 0; t < {parts}; t++) {launch.entry}({args}, t, {parts});")
    return f"""{program.source}
        #ifdef __aarch64__
        enum {{ READ = 63, WRITE = 64, EXIT = 93 }};
        static long call(long number, long a, char *b, long c) {{
          register long x8 __asm__("x8") = number, x0 __asm__("x0") = a;
          register long x1 __asm__("x1") = (long)b, x2 __asm__("x2") = c;
          __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
          return x0;
        }}
        #else
        enum {{ READ = 0, WRITE = 1, EXIT = 60 }};
        static long call(long number, long a, char *b, long c) {{
          __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
          return number;
        }}
        #endif
        static void fill(char *to, long size) {{ for (long n = 0; n < size;) n += call(READ, 0, to + n, size - n); }}
        {"".join(lines)}
        void START(void) {{ {"".join(body)} call(WRITE, 1, b0, {sizes[0]}); call(EXIT, 0, 0, 0); }}
    """


def check_standalone(kernel, *command):
    done = subprocess.run(command, input=b"".join(map(bytes, kernel.real)), capture_output=True, check=True)
    dtype = kernel.wiring.buffers[0].dtype
    compare(np.frombuffer(done.stdout, dtype), expected_of(kernel.outputs[0], dtype))


def check_on_neon(kernel, folder, features, **limits):
    """Gives the assembly."""
    source = standalone(*programs(kernel, machine("cpu")[1].limits.model_copy(update=limits), 1), kernel)
    target = ["--target=arm64-none-unknown-elf", f"-march={features}", "-DSTART=_start"]
    command, file = [*clang.command(None), "-x", "c", *clang.FLAGS, *target, "-", "-o", "-"], folder / "kernel"
    file.write_bytes(clang.link([clang.run_tool([*command, "-c"], source)], "-static"))
    file.chmod(0o755)
    check_standalone(kernel, "qemu-aarch64-static", "-cpu", "max", file)
    return clang.run_tool([*command, "-S"], source).decode()


def check_with_gcc(kernel, folder, arch):
    source = standalone(*programs(kernel, machine("cpu")[1].limits, 1), kernel) + "int main(void) { run(); }"
    flags, file = ["-O2", "-w", f"-march={arch}", "-DSTART=run"], folder / "kernel"
    clang.run_tool(["gcc", *flags, "-x", "c", "-", "-lm", "-o", str(file)], source)
    check_standalone(kernel, file)

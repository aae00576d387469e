"""What the compiler made of a program: its instructions, and its use of registers where the target tells."""

import re
import shutil
import tempfile
from math import ceil, prod
from pathlib import Path
from typing import NamedTuple

from tinysweep.core.program import Launch, Limits, Program
from tinysweep.devices import clang
from tinysweep.devices.amd import compiler as amd
from tinysweep.devices.cpu import compiler as native
from tinysweep.devices.cuda import compiler as cuda
from tinysweep.devices.cuda.cards import card_of
from tinysweep.devices.dsp import compiler as hexagon

REGISTER_FILE, REGISTER_STEP, WARP = 65536, 256, 32  # the same on every NVIDIA card since Kepler


class Inspection(NamedTuple):
    resources: list[str]
    listing: str


def _c(program: Program, cc: str | None) -> Inspection:
    listing = native.compile_object(program.source, cc, assembly=True).decode()
    registers = set(re.findall(r"%[xyz]mm(\d+)|\b[vq](\d+)\b", listing))
    spills = re.findall(r"-byte (?:Folded )?Spill", listing)
    return Inspection([f"{len(registers)} vector registers, {len(spills)} spills"], listing)


def occupancy(launch: Launch, registers: int, shared_bytes: int, limits: Limits) -> float:
    """The share of a multiprocessor's warps that can be resident at once."""
    warps, card = ceil(prod(launch.local_size or (1,)) / WARP), card_of(limits.arch)
    by_registers = REGISTER_FILE // (ceil(registers * WARP / REGISTER_STEP) * REGISTER_STEP) // warps
    by_shared = limits.cache_bytes[0] // max(1, shared_bytes + launch.shared_bytes + 1024 * card.reserved_kb)
    return min(by_registers, by_shared, card.warps // warps, card.blocks) * warps / card.warps


def _cuda(program: Program, limits: Limits) -> Inspection:
    built = cuda.run_nvrtc(program.source, limits.arch, ("CUBIN", "PTX", "ProgramLog"), ["--ptxas-options=-v"])
    log, resources = built["ProgramLog"].decode(errors="replace"), []
    for launch in {launch.entry: launch for launch in program.launches}.values():
        spills = rf"properties for {launch.entry}\n.*? (\d+) bytes spill stores.*\n"
        if found := re.search(spills + r".*Used (\d+) registers(?:.*?(\d+) bytes smem)?", log):
            spilled, registers, shared = (int(number or 0) for number in found.groups())
            resources.append(
                f"{launch.entry}: {registers} registers, {spilled} bytes spilled, {shared + launch.shared_bytes} bytes "
                f"of shared memory, {occupancy(launch, registers, shared, limits):.0%} occupancy at most"
            )
    if not shutil.which("nvdisasm"):
        ptx = built["PTX"].rstrip(b"\0").decode()
        return Inspection(resources, f"// PTX. For machine code, put nvdisasm on the PATH.\n{ptx}")
    with tempfile.TemporaryDirectory(prefix="tinysweep-") as folder:
        Path(folder, "kernel.cubin").write_bytes(built["CUBIN"])
        return Inspection(resources, clang.run_tool(["nvdisasm", "--print-code", f"{folder}/kernel.cubin"]).decode())


def inspect(program: Program, limits: Limits, cc: str | None) -> Inspection | None:
    """It needs the compiler, but not the device."""
    if limits.language == "c":
        return _c(program, cc)
    if limits.language == "hexagon":
        return Inspection([], hexagon.compile_object(program.source, cc, assembly=True).decode())
    if limits.language == "amdgpu":
        listing = amd.compile_object(program.source, limits.arch, cc, assembly=True).decode()
        counts = re.findall(r"\.amdhsa_next_free_([vs]gpr) +(\d+)", listing)
        return Inspection([", ".join(f"{count} {kind.upper()}s" for kind, count in counts)] * bool(counts), listing)
    return _cuda(program, limits) if limits.language == "cuda" else None

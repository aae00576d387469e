"""Writes a plan as a folder of C that needs no Python. Users' text enters it only as string literals."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tinysweep.core.errors import UserError, trying_to
from tinysweep.core.plan import Plan, Port
from tinysweep.deploy.instruction_sets import INSTRUCTION_SETS, chosen_set
from tinysweep.deploy.native import binaries_of
from tinysweep.deploy.plans import PLAN, WEIGHTS_FILE
from tinysweep.deploy.tables import Row, runtime_source, tables_of
from tinysweep.deploy.weights import check_weights
from tinysweep.devices import clang
from tinysweep.graph.ast import numpy_dtype

TEMPLATES = Path(__file__).with_name("templates")
IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
ENTRY = re.compile(r"^(?:FULL_WIDTH )?void (\w+)\(", re.MULTILINE)
CLANG_VECTOR = re.compile(r"typedef ([\w ]+) (\w+) __attribute__\(\(aligned\((\d+)\),ext_vector_type\((\d+)\)\)\);")
GNU_VECTOR = r"typedef \1 \2 __attribute__((aligned(\3),vector_size(\4*sizeof(\1))));"


def _string(text: str) -> str:
    data = text.encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in data) + '"'


def _braced(row: int | Row) -> str:
    return (
        f"{{{', '.join(map(_braced, row))}}}"
        if isinstance(row, tuple)
        else str(row)
        if row > -(2**63)
        else f"{row + 1} - 1"
    )


def _shape(port: Port) -> tuple[int, ...]:
    return (port.span.size // numpy_dtype(port.dtype).itemsize,) if port.shape is None else port.shape


def _prefix(plan: Plan, given: str | None) -> str:
    if given is not None and not IDENTIFIER.fullmatch(given):
        raise UserError(f"the prefix {given!r} should be a letter, and then letters, digits and underscores")
    # A workload's name alone could meet the C library's, as in `timer_create` or `W_OK`.
    plain = re.sub(r"\W", "_", plan.workload, flags=re.ASCII)
    return given or (plain if plain.startswith("model") else f"model_{plain}")


def _cpu_kernels(plan: Plan, names: dict[str, str], prefix: str) -> Iterator[tuple[str, str]]:
    """Entries get the prefix, so that two programs' never meet. tinygrad writes clang's vectors, which gcc lacks."""
    for code, program in plan.all_programs.items():
        own = {name for each in clang.entries(program).values() for name in (each.entry, clang.adapter_name(each))}
        own |= set(ENTRY.findall(program.source))  # some may not be launched
        renamed = "".join(f"#define {name} {prefix}_{names[code]}_{name}\n" for name in sorted(own))
        source = CLANG_VECTOR.sub(GNU_VECTOR, clang.with_adapters(program))
        yield f"kernels/{names[code]}.c", f'#include "../portable.h"\n{renamed}\n{source}'
    yield "portable.h", (TEMPLATES / "portable.h").read_text("utf-8")


def _cuda_kernels(plan: Plan, names: dict[str, str]) -> Iterator[tuple[str, str | bytes]]:
    for code, cubin in binaries_of(plan, {}).items():
        yield f"kernels/{names[code]}.cu", plan.all_programs[code].source
        yield f"kernels/{names[code]}.cubin", cubin


def _files(plan: Plan, target: str | None, prefix: str) -> Iterator[tuple[str, str | bytes]]:
    if on_cuda := plan.limits.language == "cuda":
        if not re.fullmatch(r"sm_\d+", target := target or plan.limits.arch):
            raise UserError(f"the plan is for an NVIDIA GPU, so the target should be like {plan.limits.arch}")
        plan = plan.model_copy(update={"limits": plan.limits.model_copy(update={"arch": target})})
    else:
        target = chosen_set(plan, target)
    words = ["region", *(f"length{part.stretch.most}_" if part.stretch else "prompt" for part in plan.parts)]
    steps = [(word, step) for word, entry in zip(words, plan.entries, strict=True) for step in entry.steps]
    names = {step.code: f"{word}{step.region}" for word, step in reversed(steps)}  # as regions.csv numbers them
    yield from _cuda_kernels(plan, names) if on_cuda else _cpu_kernels(plan, names, prefix)
    yield "runtime.h", runtime_source(plan)
    yield PLAN, plan.model_copy(update={"cc": None, "index": 0}).dumps()
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"string": _string, "braced": _braced, "shape": _shape}
    values = {"plan": plan, "tables": tables_of(plan), "names": names, "prefix": prefix, "PREFIX": prefix.upper()}
    values |= {"on_cuda": on_cuda, "target": target, "set": INSTRUCTION_SETS.get(target), "adapter": clang.adapter_name}
    for name in ("model.h", "model.c", "example.c", "Makefile"):
        yield name, environment.get_template(f"{name}.jinja").render(values)


def export(plan: Plan, weights: Path, folder: Path, target: str | None = None, prefix: str | None = None) -> None:
    """The folder appears only once it is whole."""
    check_weights(weights, plan.weights)
    files = dict(_files(plan, target, _prefix(plan, prefix)))
    with trying_to(f"export to {folder}"):
        if folder.exists() and any(folder.iterdir()):
            raise UserError(f"{folder} is not empty: remove it, or choose another folder")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".exporting-", dir=folder.parent) as scratch:
            (new := Path(scratch, "new")).joinpath("kernels").mkdir(parents=True)
            for name, text in files.items():
                (new / name).write_bytes(text.encode() if isinstance(text, str) else text)
            shutil.copyfile(weights, new / WEIGHTS_FILE)
            new.rename(folder.resolve())

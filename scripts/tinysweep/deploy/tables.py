"""A plan as the tables that runtime/plan.h defines. `load` hands them to the runtime, and `export` prints them as C."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import NamedTuple

from tinysweep.core.plan import Plan, Port, Span, Stretch, aligned_size
from tinysweep.core.program import SWIZZLES, Launch, TensorMap
from tinysweep.kernels.family import specialise

WEIGHTS, BLOCK, FIRST_PORT = range(3)
MAP_DTYPES = {"float16": 6, "float32": 7, "bfloat16": 9}  # the driver's own numbers
RUNTIMES = {"c": "on_cpu.h", "cuda": "on_cuda.h"}
NO_STRETCH = Stretch(least=0, most=0, inputs={}, outputs={})
Row = tuple["int | Row", ...]


class Function(NamedTuple):
    code: str
    launch: Launch


@dataclass
class Tables:
    """`sizes` are the numbers of `struct plan`, in its order."""

    sizes: dict[str, int] = field(default_factory=dict)
    kernels: list[Function] = field(default_factory=list)
    entries: list[Row] = field(default_factory=list)
    ports: list[Row] = field(default_factory=list)
    launches: list[Row] = field(default_factory=list)
    arguments: list[Row] = field(default_factory=list)
    maps: list[Row] = field(default_factory=list)
    words: list[Row] = field(default_factory=list)


def runtime_source(plan: Plan) -> str:
    return specialise(Path(__file__).with_name("runtime") / RUNTIMES[plan.limits.language], {})


def _map_row(each: TensorMap) -> Row:
    def padded(numbers: Sequence[int], length: int) -> Row:
        return (*numbers, *[0] * (length - len(numbers)))

    kind = MAP_DTYPES[each.dtype], SWIZZLES.index(each.swizzle), len(each.sizes)
    return (*kind, padded(each.sizes, 5), padded(each.strides, 4), padded(each.box, 5), (*each.steps, *[1] * 5)[:5])


def _rows(port: Port, axes: Mapping[str, int]) -> int:
    """How many runs of the length an array has; 0 if it has not the length."""
    return prod((port.shape or ())[: axes[port.name]]) if port.name in axes else 0


def tables_of(plan: Plan) -> Tables:
    tables, block_size = Tables(), aligned_size(0)
    ports = [port for entry in plan.entries for port in (*entry.inputs, *entry.outputs)]
    homes = {storage: (WEIGHTS, offset) for storage, offset in plan.weights.offsets.items()}
    for storage in sorted(plan.storages.keys() - homes.keys()):
        homes[storage] = BLOCK, block_size
        block_size += aligned_size(plan.storages[storage])
    places = homes | {port.span.storage: (FIRST_PORT + n, 0) for n, port in enumerate(ports) if port.direct}

    def at(span: Span, among: dict[int, tuple[int, int]]) -> Row:
        memory, start = among.get(span.storage, (BLOCK, 0))  # an empty port has no storage
        return memory, start + span.offset

    def calls(entry: Plan, kind: str) -> list[tuple[str, Launch, tuple[Span, ...]]]:
        launches = ((step, each) for step in entry.steps for each in getattr(entry.programs[step.code], kind))
        return [(step.code, each, tuple(step.spans[number] for number in each.numbers)) for step, each in launches]

    # Steps that prepare the same constants in the same way share the result, so that set-up runs once.
    setups = {(call[1].entry, call[2]): call for entry in plan.entries for call in calls(entry, "setup")}
    every, kernels = list(setups.values()), dict[tuple[str, str], int]()
    for entry in plan.entries:
        first, every = len(every), every + calls(entry, "launches")
        stretch, counts = entry.stretch or NO_STRETCH, (len(entry.inputs), len(entry.outputs))
        tables.entries.append((len(tables.ports), *counts, first, len(every), stretch.least, stretch.most))
        for own, axes in ((entry.inputs, stretch.inputs), (entry.outputs, stretch.outputs)):
            for port in own:
                kind = int(port.direct), int(port.fixed), int(bool(port.ends)), port.ends or (0, 0)
                tables.ports.append((at(port.span, homes), port.span.size, _rows(port, axes), *kind))
    tables.words = [
        (at(Span(storage, 8 * place, 8), homes), word)
        for storage, words in plan.words.items()
        for place, word in enumerate(words)
        if word
    ]
    for code, launch, spans in every:
        if (kernel := kernels.setdefault((code, launch.entry), len(kernels))) == len(tables.kernels):
            tables.kernels.append(Function(code, launch))
        sizes = launch.global_size, launch.local_size or (1, 1, 1), launch.shared_bytes, int(launch.overlaps)
        tables.launches.append((kernel, len(tables.arguments), len(spans), *sizes))
        for arg, span in zip(launch.args, spans, strict=True):
            tables.arguments.append((at(span, places), len(tables.maps) if isinstance(arg, TensorMap) else -1))
            tables.maps += [_map_row(arg)] if isinstance(arg, TensorMap) else []
    tables.sizes = {
        "weights_size": plan.weights.size,
        "block_size": block_size,
        "threads": plan.limits.units,
        "entry_count": len(tables.entries),
        "port_count": len(ports),
        "kernel_count": len(kernels),
        "word_count": len(tables.words),
        "setups": len(setups),
        "widest": max(len(spans) for _, _, spans in every),
    }
    return tables

"""A plan as the tables that runtime/plan.h defines. `load` hands them to the runtime, and `export` prints them as C."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tinysweep.core.plan import Plan, Span, aligned_size
from tinysweep.core.program import SWIZZLES, Launch, TensorMap
from tinysweep.kernels.family import specialise

WEIGHTS, BLOCK, FIRST_PORT = range(3)
MAP_DTYPES = {"float16": 6, "float32": 7, "bfloat16": 9}  # the driver's own numbers
RUNTIMES = {"c": "on_cpu.h", "cuda": "on_cuda.h"}
Row = tuple["int | Row", ...]


class Function(NamedTuple):
    code: str
    launch: Launch


@dataclass
class Tables:
    """`sizes` are the numbers of `struct plan`, in its order."""

    sizes: dict[str, int] = field(default_factory=dict)
    kernels: list[Function] = field(default_factory=list)
    ports: list[Row] = field(default_factory=list)
    launches: list[Row] = field(default_factory=list)
    arguments: list[Row] = field(default_factory=list)
    maps: list[Row] = field(default_factory=list)


def runtime_source(plan: Plan) -> str:
    return specialise(Path(__file__).with_name("runtime") / RUNTIMES[plan.limits.language], {})


def _map_row(each: TensorMap) -> Row:
    def padded(numbers: Sequence[int], length: int) -> Row:
        return (*numbers, *[0] * (length - len(numbers)))

    kind = MAP_DTYPES[each.dtype], SWIZZLES.index(each.swizzle), len(each.sizes)
    return (*kind, padded(each.sizes, 5), padded(each.strides, 4), padded(each.box, 5))


def tables_of(plan: Plan) -> Tables:
    tables, ports, block_size = Tables(), (*plan.inputs, *plan.outputs), aligned_size(0)
    homes = {storage: (WEIGHTS, offset) for storage, offset in plan.weights.offsets.items()}
    for storage in sorted(plan.storages.keys() - homes.keys()):
        homes[storage] = BLOCK, block_size
        block_size += aligned_size(plan.storages[storage])
    places = homes | {port.span.storage: (FIRST_PORT + n, 0) for n, port in enumerate(ports) if port.direct}

    def at(span: Span, among: dict[int, tuple[int, int]]) -> Row:
        memory, start = among.get(span.storage, (BLOCK, 0))  # an empty port has no storage
        return memory, start + span.offset

    tables.ports = [(at(port.span, homes), port.span.size, int(port.direct), int(port.fixed)) for port in ports]
    # Steps that prepare the same constants in the same way share the result, so that set-up runs once.
    setups, runs = (
        [
            (step.code, launch, tuple(step.spans[number] for number in launch.numbers))
            for step in plan.steps
            for launch in getattr(plan.programs[step.code], kind)
        ]
        for kind in ("setup", "launches")
    )
    setups, kernels = list(dict.fromkeys(setups)), dict[tuple[str, str], int]()
    for code, launch, spans in (*setups, *runs):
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
        "inputs": len(plan.inputs),
        "outputs": len(plan.outputs),
        "kernel_count": len(kernels),
        "setups": len(setups),
        "launch_count": len(tables.launches),
        "widest": max(len(spans) for _, _, spans in (*setups, *runs)),
    }
    return tables

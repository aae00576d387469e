"""Numbers a model's kernels, says what each one is, and makes the data that its candidates are checked on."""

import shutil
from collections.abc import Sequence
from functools import partial
from math import inf
from pathlib import Path

from tinysweep.config.devices import DeviceDef
from tinysweep.config.workloads import WorkloadDef
from tinysweep.core.candidate import Axis
from tinysweep.core.dtypes import ROUNDINGS
from tinysweep.core.errors import UserError
from tinysweep.core.indexed import IndexedProduct
from tinysweep.core.integer import ByteProduct
from tinysweep.core.linear import Linear
from tinysweep.core.problem import Conv, Matmul
from tinysweep.core.records import Kernel, Probe, Schedule
from tinysweep.graph.ast import STRUCTURE, Ast
from tinysweep.graph.joins import joined_slots
from tinysweep.graph.match.kernel import KernelMatch
from tinysweep.graph.model import ModelFile
from tinysweep.graph.variables import fixed_at
from tinysweep.measure.verify.replayed import schedule_replayed
from tinysweep.measure.verify.walk import walk
from tinysweep.measure.workers.worker import spare_cores
from tinysweep.pipeline.jobs.device import device_of, in_clean_process
from tinysweep.pipeline.memory import check_fit

REDUCTIONS = {"ADD": "sum", "MAX": "max", "MUL": "prod"}


def _operations(ast: Ast, problem: Matmul | Conv | None) -> tuple[str, ...]:
    if problem:
        before = [step for factor in problem.factors.values() if factor.computed for step in factor.computed.steps]
        ops = (step.op for step in (*before, *problem.epilogue) if step.op not in ROUNDINGS)
        return tuple(dict.fromkeys([problem.kind, *ops]))
    on_data = ast.upstream((ast.nodes[store].src[1] for store in ast.find("STORE")), through_addresses=False)
    nodes = [ast.nodes[place] for place in sorted(on_data) if ast.nodes[place].dtype not in ("weakint", "bool")]
    names = (REDUCTIONS[str(n.arg)] if n.op == "REDUCE" else n.op.lower() for n in nodes if n.op not in STRUCTURE)
    return tuple(dict.fromkeys(names)) or ("copy",)


def _describe(index: int, ast: Ast, maths: Ast, axes: Sequence[Axis], match: KernelMatch, value: int | None) -> Kernel:
    """Its work is counted with its variable at `value`."""
    (problem, fused, unmatched), maths = match, fixed_at(maths, value)
    product = problem or (fused if isinstance(fused, ByteProduct | IndexedProduct | Linear) else None)
    products = [term for place in maths.find("REDUCE") if (term := maths.product(place)) is not None]
    return Kernel(
        index=index,
        name="_".join(["r" if maths.find("REDUCE") else "E", *(str(axis.size) for axis in axes)]),
        key=ast.key,
        same_as=index,
        shape=tuple(axis.size for axis in axes),
        axis_types=tuple(axis.type for axis in axes),
        operations=_operations(maths, problem),
        dtype=maths.nodes[products[0]].dtype if products else ast.buffers[0].dtype,
        flops=product.flops if product else maths.flops,
        bytes=maths.bytes,
        problem=problem,
        unmatched=unmatched,
        fused=fused,
        joins=joined_slots(maths),
    )


def _from_asts(
    probe: Probe, file: ModelFile, selected: Sequence[int], cases: Path, rtol: float | None
) -> dict[int, Kernel]:
    from tinysweep.bridge.hoisting import kernel_or_part
    from tinysweep.bridge.lowering import Lowerer, maths_of

    model, lowerer = file.model, Lowerer(DeviceDef(**probe.definition), probe.limits)
    maths = [maths_of(ast) for ast in model.asts]
    firsts: dict[int, Kernel] = {}
    for index in selected:
        if (number := model.calls[index].ast) not in firsts:
            constants = model.constant_slots(call.views for call in model.calls if call.ast == number)
            ast, value = model.asts[number], file.value_for(model.calls[index])
            match = kernel_or_part(maths[number], constants, probe.limits)
            kernel = _describe(index, ast, maths[number], lowerer.axes(ast), match, value)
            firsts[number] = kernel.model_copy(update={"symbolic": number in model.symbolic})
    rounds = probe.limits.language == "c"  # only the CPU has `int8_activations`
    swept = {k.index: k.fused.rounded if rounds and isinstance(k.fused, Linear) else None for k in firsts.values()}
    with spare_cores():
        walk(file, maths, swept, cases, rtol)
    return firsts


def _kernels(probe: Probe, path: Path, workload: WorkloadDef, cases: Path, mem_mb: float) -> tuple[int, list[Kernel]]:
    """How many there are, and the selected ones."""
    file = ModelFile(path)
    model, count = file.model, len(file.model.calls)
    selected = range(count) if workload.kernels is None else sorted(set(workload.kernels))
    if not selected or selected[-1] >= count:
        raise UserError(f"`kernels` is {list(selected)}, and the workload's kernels are 0 to {count - 1}")
    for index, call in enumerate(model.calls):
        check_fit(f"kernel {index}", model.asts[call.ast].bytes, mem_mb)
    shutil.rmtree(cases, ignore_errors=True)
    if model.replayed:
        firsts = schedule_replayed(file, selected, cases)
    else:
        firsts = _from_asts(probe, file, selected, cases, workload.rtol)
    calls = ((index, model.calls[index]) for index in selected)
    return count, [firsts[call.ast].model_copy(update={"index": index, "source": call.source}) for index, call in calls]


def schedule(
    name: str,
    probe: Probe,
    model: Path,
    workload: WorkloadDef,
    cases: Path,
    series: str = "",
    key: str = "",
    mem_mb: float = inf,
) -> Schedule:
    work = partial(_kernels, probe, model, workload, cases, mem_mb)
    count, kernels = in_clean_process(device_of(probe, timed=False), mem_mb, work)
    return Schedule(
        spec=f"{key}_{probe.machine}",
        device=probe.device,
        workload=name,
        kind=workload.kind,
        definition=workload.model_dump(mode="json", exclude_defaults=True),
        total_kernels=count,
        kernels=tuple(kernels),
        series=None if series in ("", name) else series,
        size=getattr(workload, "size", None),
        tokens=ModelFile(model).model.inputs["tokens"].buffer.size if workload.kind == "gguf" else None,
        quoted_gflops=workload.quoted_gflops,
    )

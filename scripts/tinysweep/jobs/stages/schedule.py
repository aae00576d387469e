"""Numbers a model's kernels, says what each one is, and makes the data that its candidates are checked on."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tinysweep.backend.targets import target_of
from tinysweep.candidate import Axis
from tinysweep.errors import UserError
from tinysweep.graph.ast import STRUCTURE, Ast
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match import match
from tinysweep.graph.model import ModelFile
from tinysweep.jobs.stages.crews import in_clean_process
from tinysweep.measure.replayed import schedule_replayed
from tinysweep.measure.walk import walk
from tinysweep.pipeline.spec import Spec
from tinysweep.problem import Conv, Matmul
from tinysweep.records import Kernel, Schedule

REDUCTIONS = {"ADD": "sum", "MAX": "max", "MUL": "prod"}


def _operations(ast: Ast, problem: Matmul | Conv | None) -> tuple[str, ...]:
    if problem:
        return tuple(dict.fromkeys([problem.kind, *(step.op for step in problem.epilogue if step.op != "half")]))
    on_data = ast.upstream((ast.nodes[store].src[1] for store in ast.find("STORE")), through_addresses=False)
    nodes = [ast.nodes[place] for place in sorted(on_data) if ast.nodes[place].dtype not in ("weakint", "bool")]
    names = (REDUCTIONS[str(n.arg)] if n.op == "REDUCE" else n.op.lower() for n in nodes if n.op not in STRUCTURE)
    return tuple(dict.fromkeys(names)) or ("copy",)


def _describe(index: int, ast: Ast, maths: Ast, axes: Sequence[Axis]) -> Kernel:
    problem, unmatched = None, ""
    try:
        problem = match(maths)
    except Unmatched as reason:
        unmatched = str(reason)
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
        flops=problem.flops if problem else maths.flops,
        bytes=maths.bytes,
        problem=problem,
        unmatched=unmatched,
    )


@dataclass
class Scheduling:
    spec: Spec

    def _from_asts(
        self, file: ModelFile, selected: Sequence[int], cases: Path, rtol: float | None
    ) -> dict[int, Kernel]:
        from tinysweep.backend.lowering import Lowerer, without_gathers

        model, lowerer = file.model, Lowerer(target_of(self.spec.device_def).renderer(self.spec.identity.limits))
        maths = [without_gathers(ast) for ast in model.asts]
        firsts: dict[int, Kernel] = {}
        for index in selected:
            if (number := model.calls[index].ast) not in firsts:
                firsts[number] = _describe(index, model.asts[number], maths[number], lowerer.axes(model.asts[number]))
                firsts[number] = firsts[number].model_copy(update={"symbolic": number in model.symbolic})
        walk(file, maths, {kernel.index for kernel in firsts.values()}, cases, rtol)
        return firsts

    def run(self) -> None:
        spec, definition = self.spec, self.spec.workload_def
        assert definition is not None
        file = ModelFile(spec.layout.model(spec.device, spec.workload))
        model, count = file.model, len(file.model.calls)
        selected = range(count) if definition.kernels is None else sorted(set(definition.kernels))
        if not selected or selected[-1] >= count:
            raise UserError(f"`kernels` is {list(selected)}, and the workload's kernels are 0 to {count - 1}")
        cases = spec.layout.cases(spec.device, spec.workload)
        shutil.rmtree(cases, ignore_errors=True)
        if model.replayed:
            firsts = schedule_replayed(file, selected, cases)
        else:
            firsts = self._from_asts(file, selected, cases, definition.rtol)
        Schedule(
            spec=spec.digest,
            device=spec.device,
            workload=spec.workload,
            kind=definition.kind,
            total_kernels=count,
            kernels=tuple(firsts[model.calls[index].ast].model_copy(update={"index": index}) for index in selected),
            series=spec.series,
            size=getattr(definition, "size", None),
            quoted_gflops=definition.quoted_gflops,
        ).save(spec.layout.schedule(spec.device, spec.workload))


def run(spec: Spec) -> None:
    in_clean_process(spec, Scheduling)

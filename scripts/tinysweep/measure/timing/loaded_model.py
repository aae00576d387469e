"""A workload's buffers on the device, and the calls that run one choice of programs on them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tinysweep.core.plan import ARENA, PREPARED, Span
from tinysweep.core.problem import Conv
from tinysweep.core.records import Schedule
from tinysweep.devices.launcher import Launcher, Memory
from tinysweep.graph.ast import numpy_dtype
from tinysweep.graph.bounded import Array
from tinysweep.graph.model import ModelFile, View
from tinysweep.graph.planning import Placed, make_plan, shares_memory
from tinysweep.measure.timing.finalists import own_stage
from tinysweep.measure.timing.peers import Job
from tinysweep.measure.verify.buffers import NAN_BYTES, KernelBuffers, Loaded
from tinysweep.measure.verify.cases import REAL
from tinysweep.measure.verify.outputs import ModelOutputs
from tinysweep.peers.layers import Stage


class BoundRegion(NamedTuple):
    """One region of a cover, with its memory."""

    loaded: Loaded
    buffers: Sequence[Memory]


class Connected:
    """All of a model's kernels, each reading what the others wrote. Every cover gets a plan, on one shared arena."""

    def __init__(self, launcher: Launcher, schedule: Schedule, file: ModelFile, cases: Path) -> None:
        self.launcher, self.schedule, self.file, self._model = launcher, schedule, file, file.model
        self.outputs = ModelOutputs.load(cases)
        self._storages: dict[int, Memory] = {}
        self._unwritten: set[int] = set()
        self.state = {number: file.storage(number) for number in self._model.written - self._model.overwritten}

    def bind(self, cover: Sequence[Placed], modules: Mapping[str, Loaded]) -> list[BoundRegion]:
        programs = {code: each.program for code, each in modules.items()}
        plan = make_plan(self._model, cover, programs, shares_memory(self.launcher.limits))
        own: dict[int, Memory] = {}
        for number, size in plan.storages.items():
            if number == PREPARED or number >= len(self._model.storages):
                own[number] = self.launcher.allocate(size)
            elif number not in self._storages or self._storages[number].size < size:
                self._storages[number] = self.launcher.allocate(size)
                self._unwritten.add(number)
        storages, steps = self._storages | own, []
        for choice, step in zip(cover, plan.steps, strict=True):
            memory = [storages[storage].view(offset, size) for storage, offset, size in step.spans]
            scratch = tuple(memory[len(choice.views) :])
            steps.append(
                BoundRegion(
                    Loaded(programs[step.code], modules[step.code].module, scratch), memory[: len(choice.views)]
                )
            )
        return steps

    def prepare(self) -> None:
        for number in (self._unwritten | self._model.written) & self._storages.keys() - {ARENA}:
            self.launcher.write(self._storages[number], self.file.storage(number))
        if ARENA in self._storages:
            self.launcher.fill(self._storages[ARENA], NAN_BYTES)
        self._unwritten.clear()

    def reset(self) -> None:
        for number, data in self.state.items():
            self.launcher.write(self._storages[number], data)

    def write(self, span: Span, values: Array) -> None:
        self.launcher.write(self._storages[span.storage].view(span.offset, span.size), values.view("uint8"))

    def check(self, bounded: bool = True) -> dict[str, float]:
        def read(view: View) -> Array:
            memory = self._storages[view.storage].view(view.offset, view.buffer.bytes)
            return self.launcher.read(memory).view(numpy_dtype(view.buffer.dtype))

        if not bounded:
            return {"error": self.outputs.distance(map(read, self._model.outputs))}
        return self.outputs.check(map(read, self._model.outputs))._asdict()

    def job(self) -> Job | None:
        stages: list[Stage] = []
        makers: dict[int, tuple[View, int]] = {}
        problems = [kernel.problem for kernel in self.schedule.kernels]
        planes = tuple(size for p in problems if isinstance(p, Conv) for size in (p.in_size, p.out_size))
        for call, problem in zip(self._model.calls, problems, strict=True):
            buffers: dict[int, Array | int] = {}
            for slot in self._model.asts[call.ast].inputs:
                view = call.views[slot]
                if view.storage in makers and makers[view.storage][0] != view:
                    return None
                made = view.storage in makers
                buffers[slot] = makers[view.storage][1] if made else view.of(self.file.storage(view.storage))
            assert problem is not None
            makers[call.views[problem.out.buffer].storage] = call.views[problem.out.buffer], len(stages)
            stages.append(Stage(problem, buffers, planes))
        pairs = zip(self._model.outputs, (each.values for each in self.outputs.expected), strict=True)
        return Job(stages, {makers[view.storage][1]: values for view, values in pairs if view.storage in makers})


class Apart:
    """Some of a model's kernels, each on the inputs that it really gets. They have been checked one by one."""

    def __init__(self, launcher: Launcher, schedule: Schedule, cases: Path) -> None:
        self.launcher, self.schedule = launcher, schedule
        self._held = [KernelBuffers(launcher, cases / str(kernel.same_as)) for kernel in schedule.kernels]
        self.state = [held for held in self._held if held.in_place]

    def bind(self, cover: Sequence[Placed], modules: Mapping[str, Loaded]) -> list[BoundRegion]:
        parts = ((modules[choice.code], held.buffers) for choice, held in zip(cover, self._held, strict=True))
        return [BoundRegion(each.with_scratch(self.launcher), buffers) for each, buffers in parts]

    def prepare(self) -> None:
        for held in self._held:
            held.prepare((), REAL, NAN_BYTES)

    def reset(self) -> None:
        for held in self.state:
            held.reset()

    def check(self, bounded: bool = True) -> dict[str, float]:
        return {}

    def job(self) -> Job:
        stages = [own_stage(held, kernel) for held, kernel in zip(self._held, self.schedule.kernels, strict=True)]
        outputs = (held.data[REAL].expected[s.problem.out.buffer] for held, s in zip(self._held, stages, strict=True))
        return Job(stages, {place: output.values for place, output in enumerate(outputs)})


def load_model(launcher: Launcher, schedule: Schedule, model: Path, cases: Path) -> Connected | Apart:
    complete = len(schedule.kernels) == schedule.total_kernels
    return Connected(launcher, schedule, ModelFile(model), cases) if complete else Apart(launcher, schedule, cases)

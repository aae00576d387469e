"""A workload run whole: each line-up of kernels in order on the model's own buffers, checked and interleaved."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tinysweep.core.problem import Conv
from tinysweep.core.records import DEFAULT, Cache, Measurement, Peers, Schedule
from tinysweep.devices.launcher import Call, Launcher, Memory
from tinysweep.graph.ast import numpy_dtype
from tinysweep.graph.bounded import Array
from tinysweep.graph.model import ModelFile, View
from tinysweep.measure.timing.checked import Watched, rejection
from tinysweep.measure.timing.finalists import STOCK, own_stage
from tinysweep.measure.timing.peers import BuiltPeer, Job, build_peers, fastest, samplers_of, shortlist
from tinysweep.measure.timing.rounds import interleave
from tinysweep.measure.timing.sampling import SLOW_US, Sampler, StoppingRule
from tinysweep.measure.timing.source_peers import source_peers
from tinysweep.measure.timing.verdict import cost
from tinysweep.measure.verify.buffers import NAN_BYTES, KernelBuffers, Loaded, load
from tinysweep.measure.verify.cases import REAL
from tinysweep.measure.verify.comparison import Wrong
from tinysweep.measure.verify.outputs import ModelOutputs
from tinysweep.measure.workers.builder import Binary
from tinysweep.measure.workers.worker import announce, deadline
from tinysweep.peers.layers import Stage
from tinysweep.peers.library import Library

PEER = "peer"
LineUp = tuple[str, ...]  # for each selected kernel, the code of its program


@dataclass(frozen=True)
class LineUps:
    schedule: Schedule
    line_ups: Mapping[str, LineUp]
    binaries: Mapping[str, Binary]  # by code
    peers: Peers
    lost: Mapping[object, Measurement]


class _Connected:
    """All of a model's kernels, each reading what the others wrote."""

    def __init__(self, launcher: Launcher, schedule: Schedule, file: ModelFile, cases: Path) -> None:
        self.launcher, self.schedule, self.file, self._model = launcher, schedule, file, file.model
        self._storages = [launcher.allocate(size) for size in self._model.storages]
        self.outputs = ModelOutputs.load(cases)
        self.buffers = [[self._memory(view) for view in call.views] for call in self._model.calls]
        model = self._model
        written = {call.views[slot].storage for call in model.calls for slot in model.asts[call.ast].outputs}
        self.state = {number: file.storage(number) for number in written - model.overwritten}

    def _memory(self, view: View) -> Memory:
        return self._storages[view.storage].view(view.offset, view.buffer.bytes)

    def prepare(self) -> None:
        for number, memory in enumerate(self._storages):
            self.launcher.write(memory, self.file.storage(number))

    def reset(self) -> None:
        for number, data in self.state.items():
            self.launcher.write(self._storages[number], data)

    def check(self) -> dict[str, float]:
        views = self._model.outputs
        got = (self.launcher.read(self._memory(view)).view(numpy_dtype(view.buffer.dtype)) for view in views)
        return self.outputs.check(got)._asdict()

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


class _Apart:
    """Some of a model's kernels, each on the inputs that it really gets. They have been checked one by one."""

    def __init__(self, launcher: Launcher, schedule: Schedule, cases: Path) -> None:
        self.launcher, self.schedule = launcher, schedule
        self._held = [KernelBuffers(launcher, cases / str(kernel.same_as)) for kernel in schedule.kernels]
        self.buffers = [list(held.buffers) for held in self._held]
        self.state = [held for held in self._held if held.in_place]

    def prepare(self) -> None:
        for held in self._held:
            held.prepare((), REAL, NAN_BYTES)

    def reset(self) -> None:
        for held in self.state:
            held.reset()

    def check(self) -> dict[str, float]:
        return {}

    def job(self) -> Job:
        stages = [own_stage(held, kernel) for held, kernel in zip(self._held, self.schedule.kernels, strict=True)]
        outputs = (held.data[REAL].expected[s.problem.out.buffer] for held, s in zip(self._held, stages, strict=True))
        return Job(stages, {place: output.values for place, output in enumerate(outputs)})


def load_model(launcher: Launcher, schedule: Schedule, model: Path, cases: Path) -> _Connected | _Apart:
    complete = len(schedule.kernels) == schedule.total_kernels
    return _Connected(launcher, schedule, ModelFile(model), cases) if complete else _Apart(launcher, schedule, cases)


def whole_peers(
    loaded_model: _Connected | _Apart,
    libraries: Sequence[Library],
    tried: Peers,
    cache: Cache,
    lost: Mapping[object, Measurement],
    only: Collection[str] | None,
) -> Iterable[BuiltPeer]:
    kernels = loaded_model.schedule.kernels
    if isinstance(loaded_model, _Connected) and loaded_model.file.model.onnx:
        return source_peers(loaded_model.launcher, loaded_model.file, loaded_model.outputs, cache, lost, only)
    if not libraries or not all(kernel.problem for kernel in kernels) or not (job := loaded_model.job()):
        return []
    known = [{row.config: cost(row) for row in tried.kernels[kernel.same_as]} for kernel in kernels]
    return build_peers(loaded_model.launcher, libraries, replace(job, known=known), cache, lost, only)


def run_whole(
    launcher: Launcher,
    libraries: Sequence[Library],
    orders: LineUps,
    model: Path,
    cases: Path,
    cache: Cache,
    rule: StoppingRule,
) -> dict[str, Measurement]:
    """By the line-ups' names, and STOCK and PEER. Equal line-ups are timed once."""
    loaded_model = load_model(launcher, orders.schedule, model, cases)
    loaded: dict[str, Loaded] = {}
    rows: dict[object, Measurement] = dict(orders.lost)
    contenders: dict[object, Sampler] = {}
    for line_up in dict.fromkeys(each for each in orders.line_ups.values() if each not in rows):
        announce(line_up)
        calls: list[Call] = []
        for code, buffers in zip(line_up, loaded_model.buffers, strict=True):
            if code not in loaded:
                with deadline("loading"):
                    loaded[code] = load(launcher, orders.binaries[code].program, orders.binaries[code].binary)
            calls += loaded[code].calls(buffers)
        sampler = Sampler(
            Watched(launcher.batch(calls), len(calls)), cache, loaded_model.reset if loaded_model.state else None
        )
        loaded_model.prepare()
        first_us = sampler.batch.time()
        try:
            rows[line_up] = Measurement(config="", status="ok").model_copy(update=loaded_model.check())
        except Wrong as wrong:
            rows[line_up] = rejection("", Wrong(f"run whole, {wrong}", wrong.accuracy))
            continue
        sampler.samples += [first_us] * (first_us >= SLOW_US or sampler.batch.counts)
        contenders[line_up] = sampler
        if line_up == orders.line_ups.get(DEFAULT) and STOCK not in rows and (serial := launcher.stock_batch(calls)):
            contenders[STOCK] = replace(sampler, batch=Watched(serial, len(calls) * launcher.limits.units), samples=[])
            rows[STOCK] = Measurement(config=STOCK, status="ok")
    ways = shortlist(orders.peers.whole)
    peers = list(whole_peers(loaded_model, libraries, orders.peers, cache, orders.lost, ways) if ways else ())
    throttled = interleave(launcher, contenders | samplers_of(peers), rule)
    for name, sampler in contenders.items():
        rows[name] = rows[name].model_copy(update=sampler.fields(throttled, 0))
    results = {name: rows[line_up].model_copy(update={"config": name}) for name, line_up in orders.line_ups.items()}
    found = {STOCK: rows.get(STOCK), PEER: fastest(peers, throttled)}
    return results | {name: row for name, row in found.items() if row}

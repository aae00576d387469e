"""A workload run whole: each line-up of programs in order on the model's own buffers, checked and interleaved."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tinysweep.core.records import DEFAULT, Cache, Measurement, Peers, Schedule
from tinysweep.devices.launcher import Batch, Launcher
from tinysweep.graph.planning import Placed
from tinysweep.measure.timing.checked import Watched, rejection
from tinysweep.measure.timing.finalists import STOCK, stock_batch
from tinysweep.measure.timing.loaded_model import Apart, BoundRegion, Connected, load_model
from tinysweep.measure.timing.peers import BuiltPeer, build_peers, fastest, samplers_of, shortlist
from tinysweep.measure.timing.positions import by_position
from tinysweep.measure.timing.rounds import interleave
from tinysweep.measure.timing.sampling import SLOW_US, Sampler, StoppingRule
from tinysweep.measure.timing.source_peers import language_peers, source_peers
from tinysweep.measure.timing.verdict import cost
from tinysweep.measure.verify.buffers import Loaded
from tinysweep.measure.verify.cases import load_case
from tinysweep.measure.verify.comparison import Wrong
from tinysweep.measure.verify.stepwise import BoundStep, check_stepwise
from tinysweep.measure.workers.builder import Binary
from tinysweep.measure.workers.worker import announce, deadline
from tinysweep.peers.library import Library

TUNED, PEER, CALL = "tuned", "peer", "call"
LineUp = tuple[Placed, ...]


@dataclass(frozen=True)
class LineUps:
    schedule: Schedule
    line_ups: Mapping[str, LineUp]
    binaries: Mapping[str, Binary]  # by code
    cases: Mapping[int, Path]  # by region
    peers: Peers
    lost: Mapping[object, Measurement]
    calls: Callable[[Mapping[str, bytes]], Batch] | None = None  # loads the tuned plan, from these binaries


def whole_peers(
    loaded_model: Connected | Apart,
    libraries: Sequence[Library],
    tried: Peers,
    cache: Cache,
    lost: Mapping[object, Measurement],
    only: Collection[str] | None,
) -> Iterable[BuiltPeer]:
    kernels = loaded_model.schedule.kernels
    if isinstance(loaded_model, Connected) and loaded_model.file.model.onnx:
        return source_peers(loaded_model.launcher, loaded_model.file, loaded_model.outputs, cache, lost, only)
    if isinstance(loaded_model, Connected) and loaded_model.file.model.gguf:
        return language_peers(loaded_model.launcher, loaded_model.file, loaded_model.outputs, cache, lost, only)
    if not libraries or not all(kernel.problem for kernel in kernels) or not (job := loaded_model.job()):
        return []
    known = [{row.config: cost(row) for row in tried.kernels[kernel.same_as]} for kernel in kernels]
    return build_peers(loaded_model.launcher, libraries, replace(job, known=known), cache, lost, only)


def bind(
    loaded_model: Connected | Apart, line_up: LineUp, binaries: Mapping[str, Binary], modules: dict[str, Loaded]
) -> list[BoundRegion]:
    """It loads what `modules` lacks."""
    for code in {choice.code for choice in line_up} - modules.keys():
        program, binary, *_ = binaries[code]
        with deadline("loading"):
            modules[code] = Loaded(program, loaded_model.launcher.load(program, binary), ())
    return loaded_model.bind(line_up, modules)


def set_up(loaded_model: Connected | Apart, steps: Sequence[BoundRegion]) -> dict[str, float]:
    """Runs the set-up launches, and gives their fields of a Measurement. Steps may share what is prepared."""
    loaded_model.prepare()
    distinct = {
        (id(own[0].handle), own[0].offset): step for step in steps if (own := step.loaded.prepared(step.buffers))
    }
    if not (calls := [call for loaded, buffers in distinct.values() for call in loaded.setup_calls(buffers)]):
        return {}
    sizes = (memory.size for loaded, buffers in distinct.values() for memory in loaded.prepared(buffers))
    return {"setup_us": Watched(loaded_model.launcher.batch(calls), len(calls)).time(), "setup_bytes": sum(sizes)}


def _rounds(loaded: Loaded) -> bool:
    """A model with such a step strays from the plain reference, so each of its steps is held to its own."""
    return loaded.program.arithmetic == "int8_activations"


def _check_each_region(
    model: Connected, line_up: LineUp, steps: Sequence[BoundRegion], cases: Mapping[int, Path]
) -> None:
    known = {case: load_case(case) for case in {cases[choice.region] for choice in line_up}}
    bound = [
        BoundStep(region, views, buffers, loaded.calls(buffers), case.maths, case.rounded if _rounds(loaded) else None)
        for (region, _, views), (loaded, buffers) in zip(line_up, steps, strict=True)
        if (case := known[cases[region]]).maths
    ]
    if bound:  # a kernel that is known only as code has no mathematics
        check_stepwise(model.launcher, model.file, bound)
        model.prepare()


def _calls(orders: LineUps, rows: dict[object, Measurement]) -> dict[object, Sampler]:
    """Loads the tuned plan as a user would, checks it, and adds its row."""
    if not orders.calls or CALL in rows:
        return {}
    announce(CALL)
    try:
        with deadline("loading", len(orders.binaries)):
            batch = orders.calls({code: built.binary for code, built in orders.binaries.items()})
    except Wrong as wrong:
        rows[CALL] = rejection(CALL, wrong)
        return {}
    rows[CALL] = Measurement(config=CALL, status="ok")
    return {CALL: Sampler(Watched(batch, len(orders.schedule.kernels)), "warm")}


def _timed(
    launcher: Launcher,
    ours: Mapping[object, Sampler],
    theirs: Mapping[object, Sampler],
    rows: dict[object, Measurement],
    rule: StoppingRule,
) -> bool:
    """Adds the times to our rows, and says whether the device was throttled."""
    throttled = interleave(launcher, {**ours, **theirs}, rule)
    rows |= {key: rows[key].model_copy(update=sampler.fields(throttled, 0)) for key, sampler in ours.items()}
    return throttled


def run_whole(
    launcher: Launcher,
    libraries: Sequence[Library],
    orders: LineUps,
    model: Path,
    cases: Path,
    cache: Cache,
    rule: StoppingRule,
) -> dict[str, Measurement]:
    """By the line-ups' names, and STOCK, CALL, PEER and a decoder's positions. Equal line-ups are timed once."""
    loaded_model = load_model(launcher, orders.schedule, model, cases)
    modules: dict[str, Loaded] = {}
    rows: dict[object, Measurement] = dict(orders.lost)
    contenders: dict[object, Sampler] = {}
    firsts = {line_up: name for name, line_up in reversed(list(orders.line_ups.items()))}
    for name, line_up in ((n, each) for n, each in orders.line_ups.items() if n == firsts[each] and n not in rows):
        announce(name)
        steps = bind(loaded_model, line_up, orders.binaries, modules)
        calls = [call for loaded, buffers in steps for call in loaded.calls(buffers)]
        reset = loaded_model.reset if loaded_model.state else None
        sampler, fields = (
            Sampler(Watched(launcher.batch(calls), len(calls)), cache, reset),
            set_up(loaded_model, steps),
        )
        try:
            rounds = any(_rounds(step.loaded) for step in steps)
            if (name == TUNED or rounds) and isinstance(loaded_model, Connected) and not sampler.batch.counts:
                _check_each_region(loaded_model, line_up, steps, orders.cases)
            first_us = sampler.batch.time()
            fields |= {"launches": len(calls), **loaded_model.check(bounded=not rounds)}
        except Wrong as wrong:
            rows[name] = rejection("", Wrong(f"run whole, {wrong}", wrong.accuracy))
            continue
        sampler.samples += [first_us] * (first_us >= SLOW_US or sampler.batch.counts)
        rows[name], contenders[name] = Measurement(config="", status="ok").model_copy(update=fields), sampler
        is_default = line_up == orders.line_ups.get(DEFAULT)
        if is_default and STOCK not in rows and (serial := stock_batch(launcher, calls, first_us)):
            contenders[STOCK] = replace(sampler, batch=Watched(serial, len(calls) * launcher.limits.units), samples=[])
            rows[STOCK] = Measurement(config=STOCK, status="ok")
    has_plan = TUNED in contenders or not orders.line_ups
    if has_plan and not launcher.times_calls_last:
        contenders |= _calls(orders, rows)
    ways = shortlist(orders.peers.whole)
    peers = list(whole_peers(loaded_model, libraries, orders.peers, cache, orders.lost, ways) if ways else ())
    throttled = _timed(launcher, contenders, samplers_of(peers), rows, rule)
    if TUNED in contenders:
        announce(TUNED)
        rows[TUNED] = contenders[TUNED].with_energy(rows[TUNED])
    results = {name: rows[firsts[each]].model_copy(update={"config": name}) for name, each in orders.line_ups.items()}
    peer = fastest(peers, throttled, with_energy=True)
    if TUNED in contenders and isinstance(loaded_model, Connected):
        results |= by_position(loaded_model, contenders[TUNED], rule, orders.lost)
    if has_plan and launcher.times_calls_last:
        _timed(launcher, _calls(orders, rows), {}, rows, rule)
    found = {STOCK: rows.get(STOCK), CALL: rows.get(CALL), PEER: peer}
    return results | {name: row for name, row in found.items() if row}

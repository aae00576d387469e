"""Finds the peer at its best: builds each way that the libraries offer, checks it, and times it briefly."""

import hashlib
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tinysweep.core.dtypes import DTYPES
from tinysweep.core.records import Cache, Measurement
from tinysweep.devices.launcher import Launcher
from tinysweep.graph.bounded import Array
from tinysweep.measure.timing.checked import Watched
from tinysweep.measure.timing.sampling import SWEEP, Sampler
from tinysweep.measure.timing.verdict import cost
from tinysweep.measure.verify.comparison import relative_error
from tinysweep.measure.workers.builder import brief
from tinysweep.measure.workers.worker import announce, deadline
from tinysweep.peers.layers import Layer, Stage
from tinysweep.peers.library import Library
from tinysweep.peers.tail import Unsuited

TRYOUT = replace(SWEEP, sample_us=2000, fewest=8, seconds=0.1)
CLOSE = 1.3
JOINER = " + "
COMPUTES = "a factor is computed, and a library takes only factors that are loaded"


@dataclass(frozen=True)
class Job:
    stages: Sequence[Stage]
    expected: Mapping[int, Array]  # flat, for the stages whose outputs are wanted
    known: Sequence[Mapping[str, float]] = ()  # for each stage, the times of the methods that were tried on it alone


@dataclass(frozen=True)
class BuiltPeer:
    measurement: Measurement
    sampler: Sampler | None = None


def shortlist(rows: Iterable[Measurement]) -> list[str]:
    """The codes of the ways that join the final rounds. A brief tryout can misjudge, so a close runner-up does too.
    So does every runtime on a whole model, whose code is its name: its tryout may have only four samples."""
    ranked = sorted((row for row in rows if row.status == "ok"), key=cost)
    close = [row for row in ranked[1:2] if row.config != ranked[0].config and cost(row) <= CLOSE * cost(ranked[0])]
    runtimes = [row for row in ranked if row.code == row.config]
    return list(dict.fromkeys(row.code for row in (*ranked[:1], *close, *runtimes)))


def samplers_of(peers: Iterable[BuiltPeer]) -> dict[object, Sampler]:
    return {peer.measurement.config: peer.sampler for peer in peers if peer.sampler}


def fastest(peers: Iterable[BuiltPeer], throttled: bool, with_energy: bool) -> Measurement | None:
    """After the rounds."""
    rows = [(p.measurement.model_copy(update=p.sampler.fields(throttled, 0)), p.sampler) for p in peers if p.sampler]
    if not rows:
        return None
    row, sampler = min(rows, key=lambda pair: cost(pair[0]))
    if not with_energy:
        return row
    announce(row.config)
    return sampler.with_energy(row)


def try_out(launcher: Launcher, peer: BuiltPeer) -> Measurement:
    if (sampler := peer.sampler) is None:
        return peer.measurement
    sampler.calibrate(TRYOUT, sampler.once())
    started = time.monotonic()
    while not sampler.is_done(TRYOUT, started):
        sampler.samples.append(sampler.once())
    return peer.measurement.model_copy(update=sampler.fields(launcher.throttled(), 0))


def _ways(library: Library, job: Job) -> Iterator[tuple[list[str], list[Layer]]]:
    """Each method wherever it applies, and each stage's own fastest method."""
    options: list[dict[str, Layer]] = [{} for _ in job.stages]
    for stage, layers in zip(job.stages, options, strict=True):
        for method in library.methods:
            with suppress(Unsuited):
                layers[method] = library.layer(stage, method)
    if not all(options):
        return
    known = job.known or [{}] * len(options)
    best = [min(layers, key=lambda m: times.get(m, np.inf)) for layers, times in zip(options, known, strict=True)]
    mixes = [best] + [[m if m in ways else b for ways, b in zip(options, best, strict=True)] for m in library.methods]
    for mix in dict.fromkeys(map(tuple, mixes)):
        yield list(mix), [layers[method] for layers, method in zip(options, mix, strict=True)]


def build_peers(
    launcher: Launcher,
    libraries: Sequence[Library],
    job: Job,
    cache: Cache,
    lost: Mapping[object, Measurement],
    only: Collection[str] | None,
) -> Iterator[BuiltPeer]:
    """Each way, or those with these codes, checked. `lost` holds the ways that have already cost a worker its life."""
    if not all(stage.problem.is_plain for stage in job.stages):
        if only is None:
            names = (method for library in libraries for method in library.methods[:1])
            yield from (BuiltPeer(Measurement(config=name, status="invalid", detail=COMPUTES)) for name in names)
        return
    for library in libraries:
        for methods, layers in _ways(library, job):
            name = JOINER.join(dict.fromkeys(methods))
            code = hashlib.sha256(JOINER.join(methods).encode()).hexdigest()[:16]
            if only is not None and code not in only:
                continue
            if name in lost:
                yield BuiltPeer(lost[name])
                continue
            announce(name)
            launcher.settle()
            try:
                with deadline("building and running", len(layers)):
                    made = library.build(layers, methods, list(job.expected))
                    results = made.results()
            except Unsuited as reason:
                yield BuiltPeer(Measurement(config=name, status="invalid", detail=brief(reason)))
                continue
            notes = list(dict.fromkeys(layer.note for layer in layers if layer.note))
            bound = max(DTYPES[each.dtype].peer_tolerance for stage in job.stages for each in stage.operands)
            error = max(map(relative_error, results, job.expected.values()))
            row = Measurement(
                config=name, status="wrong", detail="; ".join([*notes, made.detail]), bound=bound, code=code
            )
            if error > bound:
                yield BuiltPeer(row.model_copy(update={"error": error if np.isfinite(error) else None}))
                continue
            sampler = Sampler(Watched(made.batch, len(layers)), cache, wakes_slowly=True)
            yield BuiltPeer(row.model_copy(update={"status": "ok", "error": error}), sampler)

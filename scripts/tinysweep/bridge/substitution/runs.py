"""Makes one call of each run of winners in a TinyJit, since a dispatch can take longer than its launch."""

import uuid
import weakref
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from tinygrad.engine.realize import estimate_uop, get_call_arg_uops, runtime_cache
from tinygrad.helpers import JIT, getenv
from tinygrad.renderer import Estimates
from tinygrad.uop.ops import Ops, UOp

from tinysweep.bridge.substitution.programs import WinnerInfo, is_winner, program_of
from tinysweep.bridge.substitution.runtimes import Replay, Runtimes
from tinysweep.bridge.substitution.schedules import Argument, argument_of, written
from tinysweep.bridge.tracing import single_buffer
from tinysweep.core.program import Launch


class _Run:
    """It is given only the buffers that can move: inputs, and what `free_intermediates` frees. Weights cost nothing."""

    def __init__(
        self, runtimes: Runtimes, replay: Replay, arguments: Sequence[Argument], moving: Sequence[UOp]
    ) -> None:
        self._address, self._replay, self._last = runtimes.address, replay, list[int]()
        numbers, storages = {storage: n for n, storage in enumerate(moving)}, [each.storages[0] for each in arguments]
        self._weights = {s: single_buffer(s).ensure_allocated() for s in storages if s not in numbers}
        starts = [0 if s in numbers else runtimes.address(self._weights[s]._buf) for s in storages]
        self._offsets = np.array(
            [start + (a.offset or 0) for start, a in zip(starts, arguments, strict=True)], np.uint64
        )
        self._bases = np.array([numbers.get(storage, len(moving)) for storage in storages])

    def __call__(self, *buffers: Any, wait: bool = False, **_: object) -> float | None:
        if (addresses := [*map(self._address, buffers), 0]) != self._last:
            self._replay.bind(np.array(addresses, np.uint64)[self._bases] + self._offsets)
            self._last = addresses
        return self._replay.run(wait)


def _arguments(call: UOp) -> list[Argument]:
    return [argument_of(uop, with_offset=True) for uop in get_call_arg_uops(call)]


def _safely_early(infos: Sequence[Any], each_ones: Sequence[Sequence[Argument]]) -> Iterator[Launch]:
    """What was a weight in the sweep may here come from the launch before, and must then be waited for."""
    before = set[UOp]()
    for info, own in zip(infos, each_ones, strict=True):
        is_safe = before.isdisjoint(own[place].storages[0] for place in info.launch.early)
        yield info.launch if is_safe else info.launch.model_copy(update={"overlaps": False})
        before = {own[place].storages[0] for place in info.outs}


def _one_call(calls: Sequence[UOp], changing: Collection[UOp], is_all: bool) -> Sequence[UOp]:
    runtimes, each_ones = calls[0].src[0].arg.runtimes, list(map(_arguments, calls))
    device, arguments = runtimes.device.device, [argument for each in each_ones for argument in each]
    launches = _safely_early([call.src[0].arg for call in calls], each_ones)
    steps = [(launch, runtime_cache[call.src[0].key, device]) for launch, call in zip(launches, calls, strict=True)]
    if any(each.offset is None for each in arguments) or not (replay := runtimes.replay(steps, is_all)):
        return calls
    storages = dict.fromkeys(each.storages[0] for each in arguments)
    moving = [storage for storage in storages if storage.op is Ops.PARAM or storage in changing]
    stored, replaced = set[UOp](), set[UOp]()
    for info, own in zip((call.src[0].arg for call in calls), each_ones, strict=True):
        stored |= {own[place].storages[0] for place in info.outs}
        replaced |= {own[place].storages[0] for place in info.outs if place not in info.ins}
    info = WinnerInfo(
        name=f"{len(calls)}_winners",
        local_size=(1, 1, 1),
        globals=tuple(range(len(moving))),
        outs=tuple(place for place, storage in enumerate(moving) if storage in stored),
        ins=tuple(place for place, storage in enumerate(moving) if storage not in replaced),
        target=calls[0].src[0].arg.target,
        code=uuid.uuid4().hex,
    )
    program = program_of(info, sum(map(estimate_uop, calls), Estimates()), "")
    runtime_cache[key := (program.key, device)] = _Run(runtimes, replay, arguments, moving)
    weakref.finalize(program, runtime_cache.pop, key, None)  # it holds the weights
    return [program.call(*moving)]


def with_runs_joined(linear: UOp) -> UOp:
    """Of a TinyJit whose memory has been planned. JIT=2 asks for separate launches, and HCQ2 has queues of its own."""
    if JIT >= 2 or getenv("HCQ2"):
        return linear
    changing = {storage for call in linear.src for storage in written(call, is_compiled=is_winner(call.src[0]))}

    def place(call: UOp) -> object:
        runtimes = call.src[0].arg.runtimes if is_winner(call.src[0]) else None
        return runtimes and (runtimes.device.device, runtimes.winners.limits.units)

    def joined() -> Iterator[UOp]:
        for where, group in groupby(linear.src, place):
            calls = list(group)
            yield from _one_call(calls, changing, len(calls) == len(linear.src)) if where and len(calls) > 1 else calls

    return linear.replace(src=tuple(joined()))

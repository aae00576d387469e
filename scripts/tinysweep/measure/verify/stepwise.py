"""Checks each region again inside the finished plan, on the arena, with what its real neighbours gave it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np

from tinysweep.devices.launcher import Call, Launcher, Memory
from tinysweep.graph import forks
from tinysweep.graph.bounded import Array
from tinysweep.graph.model import ModelFile, View
from tinysweep.graph.regions import Wiring
from tinysweep.measure.verify.buffers import with_image_rounding
from tinysweep.measure.verify.cases import expected_of
from tinysweep.measure.verify.comparison import Wrong, compare
from tinysweep.measure.workers.worker import deadline, spare_cores

TOGETHER = 1 << 24  # elements of the steps that one forked process checks


class BoundStep(NamedTuple):
    region: int
    views: Sequence[View]
    memory: Sequence[Memory]  # for each view
    calls: Sequence[Call]
    maths: Wiring
    rounded: int | None = None  # the buffer that its arithmetic rounds


def _check(step: BoundStep, start: Sequence[Array], got: Mapping[int, Array], padded: Collection[int]) -> None:
    """Where a step does not write a padded buffer, `got` is given its start in place of whatever the arena held."""
    for slot, output in step.maths.evaluate(start, step.rounded).items():
        if slot in padded:
            np.copyto(got[slot], start[slot], where=~output.written)
        expected = expected_of(output, step.views[slot].buffer.dtype)
        try:
            compare(got[slot], with_image_rounding(expected, [call.launch for call in step.calls], slot))
        except Wrong as wrong:
            raise Wrong(f"in region {step.region}, {wrong}", wrong.accuracy) from None


def _each(checks: Sequence[Callable[[], None]]) -> None:
    for check in checks:
        check()


def check_stepwise(launcher: Launcher, file: ModelFile, steps: Sequence[BoundStep]) -> None:
    """References start from what the earlier steps wrote, so a buffer that is spoilt since shows too. Raises Wrong."""
    last_use = {view.storage: place for place, step in enumerate(steps) for view in step.views}
    written: dict[int, Array] = {}
    checks, waits, elements = list[Callable[[], None]](), list[Callable[[], None]](), 0
    # A fork would split the huge pages of a CPU's buffers, which are yet to be timed.
    with spare_cores() if launcher.limits.language == "cuda" else nullcontext():
        for place, step in enumerate(steps):
            views = step.views
            written |= {view.storage: file.storage(view.storage) for view in views if view.storage not in written}
            buffers = [view.of(written[view.storage]) for view in views]
            start = [b.copy() if v.storage in file.model.written else b for v, b in zip(views, buffers, strict=True)]
            with deadline("running", len(step.calls)):
                launcher.batch(step.calls).time()
            outputs = step.maths.outline.outputs
            got = {slot: np.array(launcher.read(step.memory[slot])).view(buffers[slot].dtype) for slot in outputs}
            padded = [slot for slot in got if views[slot].storage in file.model.padded]
            checks.append(partial(_check, step, start, got, padded))
            elements += step.maths.elements
            if padded or not forks.may_fork() or elements >= TOGETHER or place == len(steps) - 1:
                try:
                    waits.append(forks.aside(partial(_each, checks), 0 if padded else elements))
                except Wrong:
                    _each(waits)  # an earlier step may be to blame
                    raise
                checks, elements = [], 0
            for slot, values in got.items():
                buffers[slot][:] = values
            written = {storage: data for storage, data in written.items() if last_use[storage] > place}
        _each(waits)

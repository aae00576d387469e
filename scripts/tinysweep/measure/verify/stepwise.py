"""Checks each region again inside the finished plan, on the arena, with what its real neighbours gave it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinysweep.devices.launcher import Call, Launcher, Memory
from tinysweep.graph.ast import numpy_dtype
from tinysweep.graph.bounded import Array
from tinysweep.graph.model import ModelFile, View
from tinysweep.graph.regions import Wiring
from tinysweep.measure.verify.buffers import with_image_rounding
from tinysweep.measure.verify.cases import expected_of
from tinysweep.measure.verify.comparison import Wrong, compare
from tinysweep.measure.workers.worker import deadline


class BoundStep(NamedTuple):
    region: int
    views: Sequence[View]
    memory: Sequence[Memory]  # for each view
    calls: Sequence[Call]
    maths: Wiring
    rounded: int | None = None  # the buffer that its arithmetic rounds


def check_stepwise(launcher: Launcher, file: ModelFile, steps: Sequence[BoundStep]) -> None:
    """References start from what the earlier steps wrote, so a buffer that is spoilt since shows too. Raises Wrong."""
    last_use = {view.storage: place for place, step in enumerate(steps) for view in step.views}
    written: dict[int, Array] = {}
    for place, (region, views, memory, calls, maths, rounded) in enumerate(steps):
        written |= {view.storage: file.storage(view.storage) for view in views if view.storage not in written}
        outputs = maths.evaluate([view.of(written[view.storage]) for view in views], rounded)
        with deadline("running", len(calls)):
            launcher.batch(calls).time()
        for slot, output in outputs.items():
            dtype = views[slot].buffer.dtype
            got = np.array(launcher.read(memory[slot])).view(numpy_dtype(dtype))
            if views[slot].storage in file.model.padded:  # the rest is whatever the arena held
                got = np.where(output.written, got, views[slot].of(written[views[slot].storage]))
            try:
                compare(got, with_image_rounding(expected_of(output, dtype), [call.launch for call in calls], slot))
            except Wrong as wrong:
                raise Wrong(f"in region {region}, {wrong}", wrong.accuracy) from None
            views[slot].of(written[views[slot].storage])[:] = got
        written = {storage: data for storage, data in written.items() if last_use[storage] > place}

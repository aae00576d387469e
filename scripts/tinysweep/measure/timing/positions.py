"""A language model's decoding, timed at several positions in its cache."""

from collections.abc import Container
from dataclasses import replace
from functools import partial

import numpy as np

from tinysweep.config.workloads import GgufDef
from tinysweep.core.records import Measurement
from tinysweep.graph.planning import signature_of
from tinysweep.measure.timing.loaded_model import Connected
from tinysweep.measure.timing.rounds import interleave
from tinysweep.measure.timing.sampling import Sampler, StoppingRule

AT = "at "  # starts a position's name
SHARES = (0, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)  # of the context


def by_position(
    model: Connected, tuned: Sampler, rule: StoppingRule, lost: Container[object]
) -> dict[str, Measurement]:
    """Nothing, for any other workload. It leaves the model at another position than the one that it is checked at."""
    if not model.file.model.gguf or GgufDef(**model.file.model.gguf).is_prompt or tuned.batch.counts:
        return {}
    _, port = signature_of(model.file.model).inputs

    def move_to(position: int) -> None:
        model.write(port.span, np.array([position], port.dtype))

    positions = sorted({round(share * max(port.ends or (0,))) for share in SHARES})
    named = {name: position for position in positions if (name := f"{AT}{position}") not in lost}
    samplers = {name: replace(tuned, reset=partial(move_to, each), samples=[]) for name, each in named.items()}
    throttled = interleave(model.launcher, dict(samplers.items()), rule)
    return {name: Measurement(config=name, status="ok", **each.fields(throttled, 0)) for name, each in samplers.items()}

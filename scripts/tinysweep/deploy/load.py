"""`tinysweep.load`: a tuned model from a results folder or an export, with no tinygrad."""

import os

from tinysweep.core.errors import UserError
from tinysweep.deploy.language_model import LanguageModel
from tinysweep.deploy.model import TunedModel
from tinysweep.deploy.padded_model import PaddedModel
from tinysweep.deploy.plans import chosen, find_plan
from tinysweep.devices import host


def load(
    path: str | os.PathLike[str],
    workload: str | None = None,
    *,
    device: str | None = None,
    threads: int | None = None,
    relaxed: bool = False,
) -> TunedModel:
    """The tuned model in a results folder or an export. Call it with arrays, by name or in order, for a dict of arrays.

    `workload` and `device` may be left out where there is one. `threads` limits the CPU's, which are never more than
    the plan was tuned for. `relaxed` admits winners that round differently, such as Strassen's. A GGUF model
    also has `generate` and `logits`.
    """
    found, weights = find_plan(path, workload, device)
    plan, count = chosen(found, relaxed), host.checked_threads(threads)
    if plan.limits.language == "cuda":
        from tinysweep.devices.cuda.driver import Gpu

        gpu = Gpu(plan.index)
        hardware = gpu.name
        if gpu.limits.arch != plan.limits.arch:
            raise UserError(f"{path} was tuned for {plan.hardware} ({plan.limits.arch}), and this is {hardware}")
    else:
        hardware = host.processor()
    host.warn_of_sibling(path, plan.hardware, hardware, stacklevel=2)
    return (LanguageModel if plan.prompt else PaddedModel if plan.stretch else TunedModel)(plan, weights, count)

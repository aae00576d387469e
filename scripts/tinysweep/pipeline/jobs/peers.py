"""Tries each way that the vendors' libraries offer, for each kernel and for the workload whole."""

import logging
from functools import partial
from math import inf
from pathlib import Path

from tinysweep.config.devices import TimingSettings
from tinysweep.core.records import Peers, Probe, Schedule
from tinysweep.measure.workers.process import surviving
from tinysweep.pipeline.freshness import kept, spec_of
from tinysweep.pipeline.jobs.device import workers_for

log = logging.getLogger(__name__)


def peers(
    probe: Probe,
    schedule: Schedule,
    model: Path,
    cases: Path,
    timing: TimingSettings,
    journal: Path,
    key: str = "",
    mem_mb: float = inf,
) -> Peers:
    spec, distinct = spec_of(key, probe, schedule), [each for each in schedule.kernels if each.same_as == each.index]
    if earlier := kept(Peers, journal, spec):
        return earlier
    tried = Peers(spec=spec, device=probe.device, workload=schedule.workload, kernels={k.index: () for k in distinct})
    if probe.unit != "time":
        return tried
    with workers_for(probe, timing, mem_mb) as workers:
        for kernel in (kernel for kernel in distinct if kernel.problem):
            attempt = partial(workers.runner.call, "try_peers", cases / str(kernel.index), kernel, timing.cache)
            tried.kernels[kernel.index] = tuple(surviving(attempt, {}))
        if schedule.is_its_kernel:
            return tried
        if schedule.kind == "torch" and probe.limits.language == "cuda":
            log.info("  %s %s: torch.compile takes minutes, unless it is cached", probe.device, schedule.workload)
        attempt = partial(workers.runner.call, "try_whole_peers", schedule, model, cases, tried, timing.cache)
        return tried.model_copy(update={"whole": tuple(surviving(attempt, {}))})

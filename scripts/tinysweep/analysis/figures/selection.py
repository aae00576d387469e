"""What a figure shows: the series that stand for a workload, and the kernels to keep when not all of them fit."""

from dataclasses import dataclass
from heapq import nlargest

from tinysweep.analysis import quantities
from tinysweep.analysis.figures.style import RELAXED, TUNED, Look, Style
from tinysweep.analysis.results import DeviceResult, KernelResult, WorkloadResult
from tinysweep.core.records import DEFAULT, Measurement

Placed = tuple[WorkloadResult, KernelResult]
COLD_KEY = "tuned, cold cache"


@dataclass(frozen=True)
class Contender:
    label: str
    look: Look
    measurement: Measurement | None
    cut_short: bool = False
    gaining: bool = False


def contenders(workload: WorkloadResult, style: Style) -> list[Contender]:
    """The workload run whole: by default, with BEAM's kernels, with the winners, and with relaxed arithmetic."""
    timing, cut_short = workload.timing, workload.cut_short()
    found = [Contender(DEFAULT, style.look(DEFAULT), workload.default)]
    if beam := quantities.best_beam(workload):
        found.append(Contender(beam[0], style.look(beam[0]), beam[1]))
    found.append(Contender("tuned", TUNED, timing.tuned, bool(cut_short), workload.was_gaining()))
    if timing.relaxed:
        found.append(Contender("tuned, relaxed", RELAXED, timing.relaxed, bool(cut_short)))
    return found


def before_and_after(result: KernelResult) -> dict[str, Measurement | None]:
    cold = {COLD_KEY: result.timing.cold} if result.timing.cold else {}
    return {DEFAULT: result.default, "tuned": result.tuned, **cold}


def distinct_kernels(device: DeviceResult) -> list[Placed]:
    return [(workload, result) for workload in device.workloads for result in workload.distinct]


def heaviest(kernels: list[Placed], most: int) -> tuple[list[Placed], str]:
    """The kernels that cost most before tuning, in their own order, and a note if any were left out."""
    if len(kernels) <= most:
        return kernels, ""
    costs = [(quantities.cost(each.default) or quantities.cost(each.tuned) or (0.0,))[0] for _, each in kernels]
    kept = sorted(nlargest(most, range(len(kernels)), key=costs.__getitem__))
    return [kernels[place] for place in kept], f"The {most} slowest of {len(kernels)} kernels; the CSV has all."

"""Chooses the regions that gain the most together, and the line-ups of programs that are run whole."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tinysweep.config.devices import DeviceDef
from tinysweep.core.plan import Plan, best_cover
from tinysweep.core.records import DEFAULT, Entry, KernelTiming, Probe, Region, Schedule
from tinysweep.graph.joins import without_joins
from tinysweep.graph.model import Model, View
from tinysweep.graph.planning import Placed, make_plan, shares_memory, signature_of
from tinysweep.kernels.cuda.overlap import overlapped
from tinysweep.measure.timing.verdict import cost
from tinysweep.measure.timing.whole import TUNED, LineUp

UNFUSED, UNFROZEN, RELAXED, BY_STRATEGY = "unfused", "unfrozen", "relaxed", "with "
OVERLAPPED = "_overlapped"
Pick = Callable[[KernelTiming], int | None]


def best_of(*strategies: str) -> Pick:
    """The fastest plain entry of the first of them that has one."""

    def pick(timing: KernelTiming) -> int | None:
        ranked = sorted(enumerate(timing.entries), key=lambda pair: cost(pair[1].measurement))
        usable = [(p, e) for p, e in ranked if e.measurement.status == "ok" and e.program.arithmetic == "plain"]
        return next((place for name in strategies for place, entry in usable if entry.strategy == name), None)

    return pick


@dataclass(frozen=True)
class Planner:
    probe: Probe
    schedule: Schedule
    model: Model
    regions: Sequence[Region]
    timed: Mapping[int, KernelTiming]

    @cached_property
    def entries(self) -> dict[str, Entry]:
        own = {entry.measurement.code: entry for timing in self.timed.values() for entry in timing.entries}
        twins = ((code, entry, overlapped(entry.program, self.probe.limits)) for code, entry in own.items())
        return own | {code + OVERLAPPED: entry.model_copy(update={"program": p}) for code, entry, p in twins if p}

    @cached_property
    def unfit(self) -> str:
        """Why no plan of this workload can be loaded."""
        if self.probe.unit != "time" or not shares_memory(self.probe.limits):
            return "only devices that run C on the CPU, or CUDA, have a runtime"
        if len(self.schedule.kernels) < self.schedule.total_kernels:
            return "only some of its `kernels` were selected"
        return signature_of(self.model).unfit

    def best_regions(self) -> list[Region]:
        tried = [(region, timing) for region in self.regions if (timing := self.timed.get(region.same_as))]
        return [tried[n][0] for n in best_cover([(r.kernels, timing.gain_us(timing.winner)) for r, timing in tried])]

    def _views(self, region: Region) -> tuple[View, ...]:
        calls = (self.model.calls[place] for place in region.kernels)
        views = {
            s: v for call, own in zip(calls, region.slots, strict=True) for s, v in zip(own, call.views, strict=True)
        }
        return tuple(views[slot] for slot in sorted(views) if slot >= 0)

    def line_up(self, pick: Pick, fused: Sequence[Region] = ()) -> LineUp | None:
        """None if a kernel has no program that works. A fused region runs where its last kernel stood."""
        gaining = (region for region in fused if (timing := self.timed[region.same_as]).gain_us(pick(timing)))
        homes, choices = {place: region for region in gaining for place in region.kernels}, []
        for kernel in self.schedule.kernels:
            if (region := homes.get(kernel.index)) and kernel.index != region.kernels[-1]:
                continue
            timing = self.timed[(region or kernel).same_as]
            if (place := pick(timing)) is None:
                return None
            views = self._views(region) if region else self.model.calls[kernel.index].views
            choices.append(Placed((region or kernel).index, timing.entries[place].measurement.code, views))
        return tuple(choices)

    def joined(self, pick: Pick, fused: Sequence[Region] = ()) -> LineUp | None:
        line_up, kernels = self.line_up(pick, fused), self.schedule.kernels
        if not line_up or not shares_memory(self.probe.limits) or len(kernels) < self.schedule.total_kernels:
            return line_up
        return without_joins(self.model, line_up, {kernel.index: kernel.joins for kernel in kernels})

    def dropped(self, fused: Sequence[Region]) -> list[int]:
        """The concatenations that the tuned line-up does without."""
        every, kept = (way(lambda timing: timing.winner, fused) or () for way in (self.line_up, self.joined))
        return sorted({step.region for step in every} - {step.region for step in kept})

    def overlapping(self, pick: Pick, fused: Sequence[Region] = ()) -> LineUp | None:
        if not (line_up := self.joined(pick, fused)) or len(line_up) == 1:
            return line_up
        twins = (each._replace(code=each.code + OVERLAPPED) for each in line_up)
        return tuple(twin if twin.code in self.entries else each for each, twin in zip(line_up, twins, strict=True))

    def line_ups(self, strategies: Sequence[str], fused: Sequence[Region]) -> dict[str, LineUp]:
        """The tuned one's variants are there only where they differ from it."""
        tuned = self.overlapping(lambda timing: timing.winner, fused)
        variants = {
            UNFUSED: self.overlapping(lambda timing: timing.winner),
            UNFROZEN: self.overlapping(lambda timing: timing.unfrozen_winner, fused),
            RELAXED: self.overlapping(lambda timing: timing.relaxed_winner, fused),
        }
        found = {
            TUNED: tuned,
            **{name: line_up for name, line_up in variants.items() if line_up != tuned},
            DEFAULT: self.line_up(best_of(DEFAULT)),
            **{BY_STRATEGY + name: self.line_up(best_of(name, DEFAULT)) for name in strategies if name != DEFAULT},
        }
        return {name: line_up for name, line_up in found.items() if line_up}

    def plan(self, line_up: LineUp | None, **fields: object) -> Plan:
        probe, device = self.probe, DeviceDef(**self.probe.definition)
        programs = {code: entry.program for code, entry in self.entries.items()}
        is_whole = line_up and len(self.schedule.kernels) == self.schedule.total_kernels
        made = make_plan(self.model, line_up, programs, shares_memory(probe.limits)) if line_up and is_whole else Plan()
        names = {"device": probe.device, "workload": self.schedule.workload, "hardware": probe.hardware}
        unfit = self.unfit or ("" if line_up else "one of its kernels has no program that works")
        settings = {"limits": probe.limits, "cc": device.cc, "index": device.index, "unfit": unfit}
        return made.model_copy(update=names | settings | fields)

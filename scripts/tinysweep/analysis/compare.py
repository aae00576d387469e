"""Compares the winners of two results folders, and lists what else differs between the runs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import exp, isfinite
from pathlib import Path

from tinysweep.analysis import digits, provenance, quantities, verdicts
from tinysweep.analysis.anonymity import without_site
from tinysweep.analysis.results import Results, WorkloadResult, load_results
from tinysweep.analysis.text import aligned, one_line, shorten
from tinysweep.analysis.verdicts import Noise, Pair, Verdict
from tinysweep.errors import UserError
from tinysweep.records import Measurement
from tinysweep.stats import Interval

LONG_CONFIG = 40
HEADINGS = ("device", "workload", "kernel", "old", "new", "new ÷ old", "interval", "verdict", "")


@dataclass(frozen=True)
class Match:
    """A kernel that both runs have, or with no `kernel` a whole workload."""

    device: str
    workload: str
    kernel: int | None
    old: Measurement | None
    new: Measurement | None
    same_mathematics: bool = True


@dataclass(frozen=True)
class Change:
    match: Match
    verdict: Verdict
    ratio: Interval | None = None
    note: str = ""


@dataclass(frozen=True)
class Comparison:
    changes: tuple[Change, ...]
    unmatched: tuple[str, ...]
    differences: tuple[str, ...]  # in provenance
    remarks: tuple[str, ...]

    @property
    def regression(self) -> bool:
        return any(change.verdict == "slower" for change in self.changes)

    @property
    def text(self) -> str:
        lines = aligned([HEADINGS, *map(_line, self.changes)], right=range(2, 7))
        for heading, items in (("Not compared:", self.unmatched), ("Provenance differs:", self.differences)):
            lines += ["", heading, *(f"  {one_line(item)}" for item in items)] if items else []
        counts = Counter(change.verdict for change in self.changes)
        tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ("faster", "slower", "same", "unclear"))
        return "\n".join(
            [*lines, "", *self.remarks, f"{tally}: {'REGRESSION' if self.regression else 'no regression'}"]
        )


def _cost(measurement: Measurement | None) -> str:
    time, count = quantities.time_us(measurement), quantities.instructions(measurement)
    return digits.duration(time.value) if time else f"{count:,} instr." if count else "-"


def _line(change: Change) -> tuple[str, ...]:
    match, ratio = change.match, change.ratio
    return (
        *(match.device, match.workload, "whole" if match.kernel is None else str(match.kernel)),
        *(_cost(match.old), _cost(match.new)),
        *((f"{ratio.value:.2f}", f"{ratio.low:.2f} to {ratio.high:.2f}") if ratio else ("-", "-")),
        *(change.verdict, change.note),
    )


def _workloads(results: Results) -> dict[tuple[str, str], WorkloadResult]:
    return {(device.name, workload.name): workload for device in results.devices for workload in device.workloads}


def _matches(old: WorkloadResult, new: WorkloadResult) -> Iterator[Match]:
    before = {result.kernel.index: result for result in old.kernels}
    alike = len(old.kernels) == len(new.kernels)
    for result in new.kernels:
        earlier = before.get(result.kernel.index)
        same = earlier is not None and earlier.kernel.key == result.kernel.key
        alike &= same
        # A kernel that repeats another in both runs would only count the same measurements twice.
        if earlier and result.kernel.index in (result.kernel.same_as, earlier.kernel.same_as):
            yield Match(new.device, new.name, result.kernel.index, earlier.tuned, result.tuned, same)
    # Another tinygrad may cut the same work into other kernels, and then only the whole can be compared.
    complete = all(len(each.kernels) == each.schedule.total_kernels for each in (old, new))
    if max(len(old.kernels), len(new.kernels)) > 1 and (alike or complete):
        same = alike or abs(old.flops - new.flops) <= 0.01 * old.flops
        yield Match(new.device, new.name, None, old.timing.tuned, new.timing.tuned, same)


def _controls(old: WorkloadResult, new: WorkloadResult) -> Iterator[Pair]:
    """The default kernels and the peers, where they are the same code in both runs."""
    before = {result.kernel.key: result for result in old.distinct}
    for result in new.distinct:
        if earlier := before.get(result.kernel.key):
            for was, now in ((earlier.default, result.default), (earlier.timing.peer, result.timing.peer)):
                if was and now and (was.config, was.code, was.cache) == (now.config, now.code, now.cache):
                    yield was, now


def _own_words(own: Measurement, other: Measurement) -> str:
    """A config, or of a long one only the parameters that the other lacks."""
    words = [word for word in own.config.split() if word not in other.config.split()]
    return shorten(" ".join(words) if len(own.config) > LONG_CONFIG and words else own.config, LONG_CONFIG)


def _change(match: Match, noise: Noise, comparisons: int, tolerance: float) -> Change:
    old, new = (each if quantities.cost(each) else None for each in (match.old, match.new))
    if not match.same_mathematics:
        return Change(match, "unclear", note="it computes something else")
    if old is None:
        return Change(match, "unclear", note="no result in the old run" if new else "no result in either run")
    if new is None:
        return Change(match, "slower", note="no result in the new run")
    judgement = verdicts.judge(old, new, noise, comparisons, tolerance)
    if judgement is None or old.cache != new.cache:
        return Change(match, "unclear", note="other units" if judgement is None else f"{old.cache} → {new.cache} cache")
    note = f"{_own_words(old, new)} → {_own_words(new, old)}" * (old.config != new.config)
    return Change(match, judgement.verdict, judgement.ratio, note if judgement.verdict != "same" else "")


def _differing(scope: str, old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            yield f"{scope}{name}: {old.get(name, '(none)')} → {new.get(name, '(none)')}"


def _differences(old: Results, new: Results) -> Iterator[str]:
    probes = {device.name: device.probe for device in old.devices}
    for device in new.devices:
        if device.name in probes:
            yield from _differing(f"{device.name} ", *map(provenance.setup, (probes[device.name], device.probe)))
    before, after = (dict(provenance.settings(without_site(each.run.config))) for each in (old, new))
    yield from _differing("config ", before, after)


def _unmatched(side: str, own: Results, other: Results) -> Iterator[str]:
    others = _workloads(other)
    for (device, name), workload in _workloads(own).items():
        if (device, name) not in others:
            yield f"{device} {name}: only in the {side} run"
            continue
        indices = {kernel.index for kernel in others[device, name].schedule.kernels}
        if alone := [str(kernel.index) for kernel in workload.schedule.kernels if kernel.index not in indices]:
            yield f"{device} {name}, kernel {shorten(', '.join(alone), 60)}: only in the {side} run"


def compare(old: Path, new: Path, tolerance: float = verdicts.TOLERANCE) -> Comparison:
    """`tolerance` is the fraction by which a time may change and still be the same."""
    if not isfinite(tolerance) or tolerance < 0:
        raise UserError(f"the tolerance must be a fraction of 0 or more, such as 0.1, and not {tolerance}")
    before, after = load_results(old), load_results(new)
    earlier = _workloads(before)
    pairs = [(earlier[key], workload) for key, workload in _workloads(after).items() if key in earlier]
    matches = [match for pair in pairs for match in _matches(*pair)]
    if not matches:
        raise UserError(f"{old} and {new} have nothing to compare: no device, workload and kernel is in both")
    noise, remarks = {}, []
    for device in dict.fromkeys(match.device for match in matches):
        controls = [control for pair in pairs if pair[1].device == device for control in _controls(*pair)]
        noise[device] = verdicts.noise_between_runs(controls)
        if abs(noise[device].drift) > verdicts.MOST_DRIFT:
            ratio = exp(noise[device].drift)
            remarks.append(f"On {device}, unchanged code took {ratio:.2f}× as long as before: check the machine.")
    changes = tuple(_change(match, noise[match.device], len(matches), tolerance) for match in matches)
    unmatched = (*_unmatched("old", before, after), *_unmatched("new", after, before))
    return Comparison(changes, unmatched, tuple(_differences(before, after)), tuple(remarks))

"""Compares the winners of two results folders, and lists what else differs between the runs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import exp, isfinite
from pathlib import Path

from tinysweep.analysis import provenance, quantities, verdicts
from tinysweep.analysis.anonymity import without_site
from tinysweep.analysis.results import Results, WorkloadResult, load_results
from tinysweep.analysis.verdicts import Noise, Pair, Verdict
from tinysweep.core import digits
from tinysweep.core.errors import UserError
from tinysweep.core.records import Measurement
from tinysweep.core.stats import Interval
from tinysweep.core.text import aligned, one_line, shorten

LONG_CONFIG = 40
EDITED = "it computes something else"
HEADINGS = ("device", "workload", "kernel", "old", "new", "new ÷ old", "interval", "verdict", "")


@dataclass(frozen=True)
class Match:
    """A kernel that both runs have, or with no `kernel` a whole workload."""

    device: str
    workload: str
    kernel: int | None
    old: Measurement | None
    new: Measurement | None
    difference: str = ""  # in what the two compute
    comparable: bool = True


@dataclass(frozen=True)
class Change:
    match: Match
    verdict: Verdict
    ratio: Interval | None = None
    note: str = ""

    @property
    def judged(self) -> bool:
        return self.ratio is not None or self.verdict == "slower"


@dataclass(frozen=True)
class Comparison:
    changes: tuple[Change, ...]
    unmatched: tuple[str, ...]
    differences: tuple[str, ...]  # in provenance
    remarks: tuple[str, ...]
    gaps: tuple[str, ...]  # where there is no evidence, and why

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
        outcome = "REGRESSION" if self.regression else "NO VERDICT" if self.gaps else "no regression"
        return "\n".join([*lines, "", *self.remarks, f"{tally}: {outcome}"])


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


def _matches(old: WorkloadResult, new: WorkloadResult) -> list[Match]:
    """The kernels that both runs have, and last the whole workload."""
    before = {result.kernel.index: result for result in old.kernels}
    alike = len(old.kernels) == len(new.kernels)
    matches = []
    for result in new.kernels:
        earlier = before.get(result.kernel.index)
        same = earlier is not None and earlier.kernel.key == result.kernel.key
        alike &= same
        # A kernel that repeats another in both runs would only count the same measurements twice.
        if earlier and result.kernel.index in (result.kernel.same_as, earlier.kernel.same_as):
            measured = result.kernel.index, earlier.tuned, result.tuned
            matches.append(Match(new.device, new.name, *measured, "" if same else EDITED, same))
    # An edit, or another tinygrad, makes other kernels, and then only the whole can be compared.
    complete = all(len(each.kernels) == each.schedule.total_kernels for each in (old, new))
    difference = "" if alike else EDITED if complete else "other selected kernels"
    whole = Match(new.device, new.name, None, old.timing.tuned, new.timing.tuned, difference, alike or complete)
    # A lone kernel's time is also the whole's, unless it was timed apart, and must not count twice.
    lone = all(len(each.kernels) == 1 and each.kernels[0].tuned == each.timing.tuned for each in (old, new))
    return [whole] if lone else [*matches, whole]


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
    if not match.comparable:
        return Change(match, "unclear", note=match.difference)
    if old is None:
        return Change(match, "unclear", note="no result in the old run" if new else "no result in either run")
    if new is None:
        return Change(match, "slower", note="no result in the new run")
    judgement = verdicts.judge(old, new, noise, comparisons, tolerance)
    if judgement is None or old.cache != new.cache:
        return Change(match, "unclear", note="other units" if judgement is None else f"{old.cache} → {new.cache} cache")
    verdict, ratio = judgement
    note = f"{_own_words(old, new)} → {_own_words(new, old)}" * (old.config != new.config)
    return Change(match, verdict, ratio, match.difference or note * (verdict != "same"))


def _unjudged(changes: Sequence[Change]) -> bool:
    """Whether a workload had a time and got no verdict: of its whole, or of a kernel where only those had one."""
    timed = [change for change in changes if quantities.cost(change.match.old)]
    evidence = [change for change in timed if change.match.kernel is None] or timed
    return bool(timed) and not any(change.judged for change in evidence)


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
    matches = [_matches(*pair) for pair in pairs]
    if not matches:
        raise UserError(f"{old} and {new} have nothing to compare: no device and workload is in both")
    noise, remarks = {}, []
    for device in dict.fromkeys(workload.device for _, workload in pairs):
        controls = [control for pair in pairs if pair[1].device == device for control in _controls(*pair)]
        noise[device] = verdicts.noise_between_runs(controls)
        if abs(noise[device].drift) > verdicts.MOST_DRIFT:
            ratio = exp(noise[device].drift)
            remarks.append(f"On {device}, unchanged code took {ratio:.2f}× as long as before: check the machine.")
    count = sum(match.comparable for each in matches for match in each)
    by_workload = [[_change(match, noise[match.device], count, tolerance) for match in each] for each in matches]
    changes = tuple(change for each in by_workload for change in each)
    nothing = not any(change.judged for change in changes)
    wholes = [each[-1] for each in by_workload if nothing or _unjudged(each)]
    gaps = tuple(f"{whole.match.device} {whole.match.workload} ({whole.note})" for whole in wholes)
    unmatched = (*_unmatched("old", before, after), *_unmatched("new", after, before))
    return Comparison(changes, unmatched, tuple(_differences(before, after)), tuple(remarks), gaps)

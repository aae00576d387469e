"""The columns and rows of the CSV tables. columns.yaml describes each column."""

import json
from collections.abc import Iterator, Mapping, Sequence

from tinysweep.analysis import quantities
from tinysweep.analysis.declined import declined
from tinysweep.analysis.quantities import giga_rate, instructions, speedup, time_us
from tinysweep.analysis.results import DeviceResult, KernelResult, WorkloadResult
from tinysweep.analysis.spreadsheet import Cell
from tinysweep.core.plan import PROMPT
from tinysweep.core.records import ABSENT, Measurement
from tinysweep.core.stats import Interval

Row = Mapping[str, Cell]


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _ends(name: str) -> tuple[str, str]:
    """The columns of an interval: `peer_us` has `peer_ci_low_us` and `peer_ci_high_us`."""
    stem, unit = (name.removesuffix("us"), "_us") if name.endswith("_us") else (f"{name}_", "")
    stem = "" if name == "time_us" else stem
    return f"{stem}ci_low{unit}", f"{stem}ci_high{unit}"


def _interval_columns(names: str) -> tuple[str, ...]:
    return tuple(end for name in names.split() for end in _ends(name))


MEASUREMENTS = _names(
    "device workload kernel kernel_name strategy config status detail time_us ci_low_us ci_high_us samples "
    "instructions gflops gbps error arithmetic elapsed_s stage cache flags cut_short bound checks params "
    "image_launches bridge_us"
)
BEST = (
    *_names("device workload kernel strategy config time_us default_us peer peer_us speedup_vs_default"),
    *_names("speedup_vs_peer roofline_fraction roofline_bound kernel_name same_as status default_status gflops gbps"),
    *_names("cold_us instructions default_instructions relaxed_strategy relaxed_config relaxed_arithmetic relaxed_us"),
    *_names("samples cache flags default_flags peer_flags ties cut_short detail peer_detail image_launches bridge_us"),
    *_names("region setup_us setup_bytes"),
    "source",
    "gaining",
    *_interval_columns("time_us default_us peer_us cold_us relaxed_us speedup_vs_default speedup_vs_peer"),
)
SUMMARY = (
    *_names("device workload kernels time_us default_us stock_us peer peer_us speedup_vs_default speedup_vs_peer"),
    *_names("speedup_vs_peer_relaxed relaxed_us beam beam_us gflops instructions default_instructions total_kernels"),
    *_names("status default_status samples cache flags default_flags peer_flags cut_short detail peer_detail hardware"),
    *_names("image_launches bridge_us symbolic absent_peers declined"),
    *_names("regions launches call_us unfused_us unfrozen_us setup_us setup_bytes"),
    *_names("tokens_per_s prompt_tokens_per_s bandwidth_fraction energy_uj peer_energy_uj idle_w"),
    *_names("beam_search_s gaining"),
    *_interval_columns("time_us default_us stock_us peer_us relaxed_us beam_us call_us unfused_us unfrozen_us"),
    *_interval_columns("speedup_vs_default speedup_vs_peer speedup_vs_peer_relaxed"),
)
REGIONS = (
    *_names("device workload region kernels name source same_as strategy config time_us parts_us speedup_vs_parts"),
    *_names("launches setup_us setup_bytes gflops status error bound samples cache flags"),
    *_interval_columns("time_us parts_us speedup_vs_parts"),
)
PEERS = _names(
    "device workload kernel peer chosen status detail time_us ci_low_us ci_high_us samples gflops error cache flags"
)


def _value(estimate: Interval | None) -> float | None:
    return estimate.value if estimate else None


def _estimates(**estimates: Interval | None) -> Row:
    return {
        column: number
        for name, estimate in estimates.items()
        for column, number in zip((name, *_ends(name)), estimate or (None, None, None), strict=True)
    }


def _flags(measurement: Measurement | None) -> str:
    return " ".join(measurement.flags) if measurement else ""


def _samples(measurement: Measurement | None) -> int | None:
    return len(measurement.samples_us) or None if measurement and time_us(measurement) else None


def measurement_rows(workload: WorkloadResult) -> Iterator[tuple[Cell, ...]]:
    """In the order of MEASUREMENTS. These are tuples, since there may be millions."""
    kernels = {kernel.index: kernel for kernel in (*workload.schedule.kernels, *workload.timing.regions)}
    to_json = json.JSONEncoder(ensure_ascii=False).encode
    for sweep in workload.sweeps():
        cut_short = frozenset(sweep.cut_short)
        for row, stage in workload.published(sweep):
            kernel = None if row.kernel is None else kernels.get(row.kernel)
            time = time_us(row)
            yield (
                *(workload.device, workload.name, row.kernel, kernel.name if kernel else None),
                *(sweep.strategy, row.config, row.status, row.detail),
                *(time or (None, None, None)),
                *(_samples(row), instructions(row)),
                kernel.flops / 1e3 / time.value if time and kernel and kernel.flops else None,
                kernel.bytes / 1e3 / time.value if time and kernel and kernel.bytes else None,
                *(row.error, row.arithmetic, row.elapsed_s, stage, row.cache if time else None, _flags(row)),
                *(row.kernel in cut_short, row.bound, " ".join(row.checks)),
                to_json(row.params) if row.params else None,
                *(row.image_launches, row.bridge_us),
            )


def _against_others(tuned: Measurement | None, default: Measurement | None, peer: Measurement | None) -> Row:
    """The columns that a kernel and a whole workload share."""
    return {
        **_estimates(time_us=time_us(tuned), default_us=time_us(default), peer_us=time_us(peer)),
        **_estimates(speedup_vs_default=speedup(default, tuned), speedup_vs_peer=speedup(peer, tuned)),
        "status": tuned.status if tuned else default.status if default and default.status != "ok" else None,
        "default_status": default.status if default else None,
        "instructions": instructions(tuned),
        "default_instructions": instructions(default),
        "peer": peer.config if peer else None,
        "peer_detail": peer.detail if peer else None,
        "detail": tuned.detail if tuned else default.detail if default else None,
        "samples": _samples(tuned),
        "cache": tuned.cache if tuned and time_us(tuned) else None,
        "flags": _flags(tuned),
        "default_flags": _flags(default),
        "peer_flags": _flags(peer),
        "image_launches": tuned.image_launches if tuned else None,
        "bridge_us": tuned.bridge_us if tuned else None,
        "setup_us": tuned.setup_us if tuned else None,
        "setup_bytes": tuned.setup_bytes if tuned else None,
    }


def best_rows(device: DeviceResult, workload: WorkloadResult) -> Iterator[Row]:
    homes = {part.kernel.index: region.kernel.index for region, parts in workload.plan for part in parts}
    for result in workload.kernels:
        kernel, tuned, relaxed = result.kernel, result.tuned, result.relaxed_winner
        other = relaxed.measurement if relaxed else None
        roof = quantities.roof(device.probe, kernel, tuned) if tuned and time_us(tuned) else None
        yield {
            "device": device.name,
            "workload": workload.name,
            "kernel": kernel.index,
            "kernel_name": kernel.name,
            "same_as": kernel.same_as,
            "region": homes.get(kernel.index),
            "source": kernel.source,
            "strategy": result.winner.strategy if result.winner else None,
            "config": tuned.config if tuned else None,
            **_against_others(tuned, result.default, result.timing.peer),
            **_estimates(cold_us=time_us(result.timing.cold), relaxed_us=time_us(other)),
            "relaxed_strategy": relaxed.strategy if relaxed else None,
            "relaxed_config": other.config if other else None,
            "relaxed_arithmetic": other.arithmetic if other else None,
            "gflops": _value(giga_rate(kernel.flops, tuned)),
            "gbps": _value(giga_rate(kernel.bytes, tuned)),
            "roofline_fraction": quantities.roofline_fraction(device.probe, kernel, tuned),
            "roofline_bound": roof.bound if roof else None,
            "ties": "; ".join(f"{entry.strategy}: {entry.measurement.config}" for entry in result.ties),
            "cut_short": " ".join(workload.cut_short(kernel)),
            "gaining": workload.was_gaining(result),
        }


def _absent(peers: Sequence[Measurement]) -> str:
    """Those that gave no time, each with its reason."""
    timed = {peer.config for peer in peers if peer.status == "ok"}
    reasons = {p.config: ABSENT if p.detail.startswith(ABSENT) else p.status for p in peers if p.config not in timed}
    return "; ".join(f"{name} ({reason})" for name, reason in reasons.items())


def _launches(result: KernelResult) -> int | None:
    return len(result.winner.program.launches) if result.winner else None


def _lone_launches(workload: WorkloadResult) -> int | None:
    """One kernel is not run whole."""
    return _launches(workload.kernels[0]) if len(workload.kernels) == 1 else None


def region_rows(device: DeviceResult, workload: WorkloadResult) -> Iterator[Row]:
    for result, kernels in workload.plan:
        region, tuned = result.kernel, result.tuned
        parts = result.timing.entries[0].measurement if len(kernels) > 1 else None
        yield {
            "device": device.name,
            "workload": workload.name,
            "region": region.index,
            "kernels": " ".join(str(each.kernel.index) for each in kernels),
            "name": region.name,
            "source": region.source,
            "same_as": region.same_as,
            "strategy": result.winner.strategy if result.winner else None,
            **{name: getattr(tuned, name, None) for name in ("config", "error", "bound")},
            **_against_others(tuned, result.default, None),
            **_estimates(parts_us=time_us(parts), speedup_vs_parts=speedup(parts, tuned)),
            "launches": _launches(result),
            "gflops": _value(giga_rate(region.flops, tuned)),
        }


def _language(device: DeviceResult, workload: WorkloadResult) -> Row:
    """Of a language model's decoding. The bytes are those of its plan's regions."""
    prompt = next((each for each in device.workloads if each.name == workload.name + PROMPT), None)
    rates = [(step.schedule.tokens or 0) * 1e9 for step in (workload, prompt or workload)]
    if not (prompt and all(rates)):
        return dict.fromkeys(("tokens_per_s", "prompt_tokens_per_s", "bandwidth_fraction"))
    gbps = _value(giga_rate(sum(region.kernel.bytes for region, _ in workload.plan), workload.timing.tuned))
    return {
        "tokens_per_s": _value(giga_rate(int(rates[0]), workload.timing.tuned)),
        "prompt_tokens_per_s": _value(giga_rate(int(rates[1]), prompt.timing.tuned)),
        "bandwidth_fraction": gbps / peak if gbps and (peak := device.probe.bandwidth_gbps) else None,
    }


def summary_rows(device: DeviceResult, workload: WorkloadResult) -> Iterator[Row]:
    timing = workload.timing
    beam_name, beam = quantities.best_beam(workload) or (None, None)
    yield {
        "device": device.name,
        "workload": workload.name,
        "kernels": len(workload.kernels),
        "symbolic": sum(kernel.symbolic for kernel in workload.schedule.kernels) or None,
        "total_kernels": workload.schedule.total_kernels,
        **_against_others(timing.tuned, workload.default, timing.peer),
        **_estimates(stock_us=time_us(timing.stock), relaxed_us=time_us(timing.relaxed), beam_us=time_us(beam)),
        **_estimates(speedup_vs_peer_relaxed=speedup(timing.peer, timing.relaxed or timing.tuned)),
        "absent_peers": _absent(timing.peers),
        "declined": declined(workload),
        **_estimates(unfused_us=time_us(timing.unfused), unfrozen_us=time_us(timing.unfrozen)),
        **_estimates(call_us=time_us(timing.call)),
        **{name: getattr(timing.tuned, name, None) for name in ("energy_uj", "idle_w")},
        "peer_energy_uj": timing.peer.energy_uj if timing.peer else None,
        "regions": len(workload.plan),
        "launches": (timing.tuned.launches or _lone_launches(workload)) if timing.tuned else None,
        "beam": beam_name,
        "beam_search_s": workload.searches[beam_name].seconds if beam_name else None,
        "gaining": workload.was_gaining(),
        "gflops": _value(giga_rate(workload.flops, timing.tuned)),
        "cut_short": " ".join(workload.cut_short()),
        **_language(device, workload),
        "hardware": device.probe.hardware,
    }


def peer_rows(device: DeviceResult, workload: WorkloadResult) -> Iterator[Row]:
    """Each way that was tried for each distinct kernel, then for the whole workload, whose rows have no `kernel`."""

    def row(kernel: int | None, flops: int, peer: Measurement, chosen: bool) -> Row:
        return {
            "device": device.name,
            "workload": workload.name,
            "kernel": kernel,
            "peer": peer.config,
            "chosen": chosen,
            "status": peer.status,
            "detail": peer.detail,
            **_estimates(time_us=time_us(peer)),
            "samples": _samples(peer),
            "gflops": _value(giga_rate(flops, peer)),
            "error": peer.error,
            "cache": peer.cache if time_us(peer) else None,
            "flags": _flags(peer),
        }

    def rows(kernel: int | None, flops: int, chosen: Measurement | None, tried: Sequence[Measurement]) -> Iterator[Row]:
        if chosen:
            yield row(kernel, flops, chosen, chosen=True)
        for peer in tried:
            if chosen is None or peer.config != chosen.config:
                yield row(kernel, flops, peer, chosen=False)

    for result in workload.distinct:
        yield from rows(result.kernel.index, result.kernel.flops, result.timing.peer, result.timing.peers)
    yield from rows(None, workload.flops, workload.timing.peer, workload.timing.peers)

"""Copies a run to published/NAME, fit to be committed."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from pydantic import ValidationError

from tinysweep.analysis.anonymity import Anonymiser, without_site
from tinysweep.analysis.results import NAME, Results, load_results
from tinysweep.analysis.tables import write_tables
from tinysweep.config.figures import FigureSettings
from tinysweep.core.errors import UserError, trying_to
from tinysweep.core.files import read_stored, write_atomically
from tinysweep.core.paths import Paths
from tinysweep.core.records import DEFAULT, Ablation, KernelTiming, Probe, Record, Schedule, Sweep, Timing

LEFT_OUT = "// Only the sources of winners and defaults are published.\n"


def _listed(results: Results, paths: Paths) -> Iterator[tuple[type[Record], Path]]:
    """Records that other configs left in the folder are not published."""
    for device in results.devices:
        yield Probe, paths.probe(device.name)
        for workload in device.workloads:
            yield Schedule, paths.schedule(device.name, workload.name)
            yield Timing, paths.timing(device.name, workload.name)
            yield from ((Sweep, paths.sweep(device.name, workload.name, name)) for name in workload.strategies)
            if workload.ablation:
                yield Ablation, paths.ablation_record(device.name, workload.name)


def _without_losers_sources(timing: KernelTiming) -> KernelTiming:
    entries = tuple(
        entry
        if place in (timing.winner, timing.relaxed_winner, timing.unfrozen_winner) or entry.strategy == DEFAULT
        else entry.model_copy(update={"program": entry.program.model_copy(update={"source": LEFT_OUT})})
        for place, entry in enumerate(timing.entries)
    )
    return timing.model_copy(update={"entries": entries})


def _slimmed(record: Record) -> Record:
    """Finalists' sources are most of a run's bytes, and the timing repeats every finalist of a sweep."""
    if isinstance(record, Sweep):
        return record.model_copy(update={"finalists": ()})
    if isinstance(record, Timing):
        return record.model_copy(update={"kernels": tuple(map(_without_losers_sources, record.kernels))})
    return record


def _figure_settings(results: Results, origin: Path) -> FigureSettings:
    try:
        return FigureSettings.model_validate(results.run.config.get("figures") or {})
    except ValidationError as error:
        raise UserError(f"{origin} is damaged at config.figures: {error.errors()[0]['msg']}") from None


def _write_copy(results: Results, source: Paths, copy: Paths) -> None:
    """Tables and figures are made anew from the cleaned records, so that they can hold nothing else."""
    # These are slow to import, so not before the input has been checked.
    from tinysweep.analysis.ablation import write_ablation
    from tinysweep.analysis.figures import write_figures

    settings, records = _figure_settings(results, source.run), list(_listed(results, source))
    texts = (read_stored(path).decode(errors="replace") for path in [source.run, *(path for _, path in records)])
    anonymiser = Anonymiser([Path.cwd(), source.out.absolute(), source.out.resolve()], texts)
    for kind, path in records:
        fields = anonymiser.fields(json.loads(_slimmed(kind.load(path)).dumps()))
        save = kind.save_zipped if kind in (Schedule, Sweep, Timing) else kind.save
        save(kind.model_validate(fields), copy.out / path.relative_to(source.out))
    config = anonymiser.fields(without_site(results.run.config))
    skipped = {device: anonymiser.text(why) for device, why in results.run.skipped.items()}
    results.run.model_copy(update={"config": config, "skipped": skipped}).save(copy.run)
    write_atomically(copy.out / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode())
    write_tables(copy.out, copy.tables)
    write_figures(copy.out, copy.figures, settings)
    write_ablation(load_results(copy.out).devices, copy.ablation, settings)


def publish(results: Path, name: str, published: Path) -> Path:
    """Replaces an earlier publication of that name, but only once the new one is whole."""
    if not NAME.fullmatch(name) or name.startswith("."):
        raise UserError(f"cannot publish as {name!r}: a name holds only letters, digits and _.- and starts with no dot")
    loaded, target = load_results(results), published / name
    if results.resolve().is_relative_to(target.resolve()):
        raise UserError(f"cannot publish {results} as {name}: that would overwrite it")
    with trying_to(f"publish to {target}"):
        if target.is_symlink() or (target.exists() and not Paths(target).run.exists() and any(target.iterdir())):
            raise UserError(f"{target} exists and is not a published run: move it, or choose another name")
        published.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=f".{name}.", dir=published) as scratch:
            new = Path(scratch) / "new"
            _write_copy(loaded, Paths(results), Paths(new))
            if target.exists():
                shutil.move(target, Path(scratch) / "old")
            new.rename(target)
    return target

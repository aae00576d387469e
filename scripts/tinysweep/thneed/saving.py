"""Records a workload: picks each kernel's program, plays the recording against the reference, and writes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import ne
from pathlib import Path

import numpy as np

from tinysweep.backend.launchers.opencl import pyopencl
from tinysweep.backend.targets import target_of
from tinysweep.candidate import Tiling
from tinysweep.config.devices import DeviceDef
from tinysweep.config.files import load_settings
from tinysweep.config.model_files import model_workload
from tinysweep.config.settings import Settings
from tinysweep.config.workloads import ThneedDef
from tinysweep.errors import UserError
from tinysweep.graph.ast import numpy_dtype
from tinysweep.graph.model import ModelFile
from tinysweep.graph.npz import read_arrays
from tinysweep.layout import Layout
from tinysweep.measure.comparison import Wrong
from tinysweep.measure.outputs import ModelOutputs
from tinysweep.pipeline.direct import Jobs, scheduled
from tinysweep.pipeline.jobs.device import in_clean_process
from tinysweep.pipeline.memory import limit_mb
from tinysweep.playback.header import Binary
from tinysweep.playback.player import Player, Setup
from tinysweep.playback.recording import Recording
from tinysweep.program import Program
from tinysweep.records import Run, Schedule, Timing
from tinysweep.thneed.isolation import in_worker
from tinysweep.thneed.recorder import Recorder
from tinysweep.winners import deployable


def _device(settings: Settings, wanted: str | None) -> str:
    opencl = [name for name, device in settings.device_defs.items() if device.family == "CL"]
    if wanted is None:
        return next((name for name in settings.devices if name in opencl), "cl")
    if (name := settings.devices[0]) not in opencl:
        raise UserError(
            f"a thneed file records OpenCL, and {wanted!r} is not an OpenCL device: {', '.join(opencl)} are"
        )
    return name


def _winners(layout: Layout, device: str, workload: str) -> dict[str, Program]:
    """By the key of the kernel's mathematics, so that a winner never stands in for a kernel that has changed."""
    if not layout.timing(device, workload).exists():
        return {}
    schedule, timing = Schedule.load(layout.schedule(device, workload)), Timing.load(layout.timing(device, workload))
    return {kernel.key: entry.program for kernel, entry in deployable(schedule, timing)}


@dataclass
class Saving:
    """It runs in a worker with the device's variables."""

    winners: Mapping[str, Program]
    output: Path
    device: DeviceDef
    jobs: Jobs

    def _record(self, file: ModelFile) -> Recording:
        from tinysweep.backend.lowering import Lowerer

        lowerer, recorder = Lowerer(target_of(self.device).renderer(self.jobs.inputs()[0].limits)), Recorder(file)
        chosen = [(kernel.name, kernel.program) for kernel in file.model.replayed]
        for ast in () if chosen else file.model.asts:
            name = "_".join(["r" if ast.find("REDUCE") else "E", *(str(axis.size) for axis in lowerer.axes(ast))])
            chosen.append((name, self.winners.get(ast.key) or lowerer.lower(ast, Tiling(None)).program))
        for place, call in enumerate(file.model.calls):
            recorder.add(place, *chosen[call.ast])
        return recorder.finish()

    def _check(self, file: ModelFile, player: Player) -> str:
        model, cases = file.model, self.jobs.files()[1]
        for port, view in zip(player.recording.header.inputs or (), model.inputs.values(), strict=True):
            player.memory.write(port.buffer_id, view.of(file.storage(view.storage)).view(np.uint8))
        outputs = zip(player.play().outputs, model.outputs, strict=True)
        try:
            error, _ = ModelOutputs.load(cases).check(got.view(numpy_dtype(view.buffer.dtype)) for got, view in outputs)
        except Wrong as wrong:
            fix = "sweep it again, or save it with --defaults" if self.winners else "sweep it to see which kernel fails"
            raise UserError(f"played back, {wrong}: {fix}") from None
        return f"played back, its outputs are {error:.2g} from the reference"

    def run(self) -> list[str]:
        file = ModelFile(self.jobs.files()[0])
        recording, model = self._record(file), file.model
        player = Player(recording, Setup(self.device.platform, self.device.index))
        checked = self._check(file, player)
        built = {name: each.get_info(pyopencl().program_info.BINARIES)[0] for name, each in player.programs.items()}
        binaries = {name: bytes(binary) for name, binary in built.items() if binary}
        listed = tuple(Binary(name=name, length=len(binary)) for name, binary in binaries.items())
        header = recording.header.model_copy(update={"binaries": listed})
        replace(recording, header=header, binaries=binaries).save(self.output)

        won = sum(model.asts[call.ast].key in self.winners for call in model.calls)
        notes = [f"saved {len(model.calls)} kernels to {self.output}: {won} winners, {len(model.calls) - won} defaults"]
        if any(each.is_image for each in header.objects) or self.device.image:
            copies = sum(launch.name.startswith("reshape") for launch in header.kernels)
            imaged = sum(any(recording.objects[id].is_image for id in launch.ids) for launch in header.kernels)
            notes.append(f"{imaged - copies} launches use images, and {copies} more copy between their shapes")
        notes += [f"input {name!r}: {view.buffer.size:,} {view.buffer.dtype}" for name, view in model.inputs.items()]
        notes += [
            f"output {place}: {view.buffer.size:,} {view.buffer.dtype}" for place, view in enumerate(model.outputs)
        ]
        if not model.inputs:
            notes.append("it names no inputs, so all its data is saved as weights (see docs/thneed.md)")
        return [*notes, checked]


def _save_regrouped(
    definition: ThneedDef, device: DeviceDef, path: Path, winners: Mapping[str, Program], output: Path
) -> list[str]:
    """A thneed file stays as it is, but for its winners' local sizes."""
    model = ModelFile(path).model
    old, launches = Recording.load(definition.path).header.kernels, []
    for launch, call in zip(old, model.calls, strict=True):
        group = winners.get(model.asts[call.ast].key, model.replayed[call.ast].program).launches[0].local_size
        launches.append(launch.in_groups_of(group[: launch.work_dim] if group else None))
    setup = Setup(device.platform, device.index, definition.float32)
    in_worker(definition.path, setup, "regroup", read_arrays(definition.inputs), launches).save(output)
    changed = sum(map(ne, old, launches))
    notes = [f"saved {len(old)} kernels to {output}: {changed} with a new local size, and the outputs are unchanged"]
    swept = any(ast.key in winners for ast in model.asts)
    return notes + ["no winners for it on this device were used: `tinysweep run` finds them"] * (not swept)


def _settings(workload: str, files: Sequence[Path], changes: Mapping[str, object]) -> Settings:
    """A model's file has the shapes and inputs that `tinysweep run` was given for it, if the results tell."""
    if not (named := model_workload(workload)):
        return load_settings(files, {**changes, "workloads": [workload]})
    name, definition = named
    changes = {**changes, "workloads": [name]}
    settings = load_settings(files, {**changes, "workload_defs": {name: definition}})
    run = Layout(settings.out).run
    swept = Run.load(run).config["workload_defs"] if run.exists() else {}
    name = next((each for each in (name, *swept) if swept.get(each, {}).get("path") == definition["path"]), "")
    return (
        load_settings(files, {**changes, "workloads": [name], "workload_defs": {name: swept[name]}})
        if name
        else settings
    )


def save_workload(
    workload: str, output: Path, device: str | None, files: Sequence[Path], out: Path | str | None, with_winners: bool
) -> list[str]:
    changes = {"strategies": [], "devices": device and [device], "out": out and str(out)}
    settings = _settings(workload, files, {key: value for key, value in changes.items() if value is not None})
    device = _device(settings, device)
    with scheduled(settings.model_copy(update={"devices": (device,)})) as jobs:
        winners = _winners(Layout(settings.out), device, jobs.workload) if with_winners else {}
        definition = settings.device_defs[device]
        try:
            if isinstance(jobs.definition, ThneedDef):
                return _save_regrouped(jobs.definition, definition, jobs.files()[0], winners, output)
            saving = Saving(winners, output, definition, jobs)
            notes: list[str] = in_clean_process(definition, limit_mb(settings.timing), saving.run)
        except UserError as error:
            raise UserError(f"{workload} cannot be saved: {error}") from None
    return notes

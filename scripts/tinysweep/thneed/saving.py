"""Records a workload: picks each kernel's program, plays the recording against the reference, and writes it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import ne
from pathlib import Path

import numpy as np

from tinysweep.config.devices import DeviceDef
from tinysweep.config.workloads import ThneedDef
from tinysweep.core.candidate import Tiling
from tinysweep.core.errors import UserError
from tinysweep.core.program import Limits, Program
from tinysweep.devices.opencl.driver import pyopencl
from tinysweep.graph.ast import numpy_dtype
from tinysweep.graph.model import ModelFile
from tinysweep.graph.npz import read_arrays
from tinysweep.measure.verify.comparison import Wrong
from tinysweep.measure.verify.outputs import ModelOutputs
from tinysweep.thneed.header import StoredBinary
from tinysweep.thneed.isolation import in_worker
from tinysweep.thneed.player import Player, Setup
from tinysweep.thneed.recorder import Recorder
from tinysweep.thneed.recording import Recording


@dataclass
class Saving:
    """It runs in a worker with the device's variables."""

    winners: Mapping[str, Program]
    output: Path
    device: DeviceDef
    limits: Limits
    model: Path
    cases: Path

    def _record(self, file: ModelFile) -> Recording:
        from tinysweep.bridge.lowering import Lowerer

        lowerer, recorder = Lowerer(self.device, self.limits), Recorder(file)
        chosen = [(kernel.name, kernel.program) for kernel in file.model.replayed]
        for ast in () if chosen else file.model.asts:
            name = "_".join(["r" if ast.find("REDUCE") else "E", *(str(axis.size) for axis in lowerer.axes(ast))])
            chosen.append((name, self.winners.get(ast.key) or lowerer.lower(ast, Tiling(None)).program))
        for place, call in enumerate(file.model.calls):
            recorder.add(place, *chosen[call.ast])
        return recorder.finish()

    def _check(self, file: ModelFile, player: Player) -> str:
        model, cases = file.model, self.cases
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
        file = ModelFile(self.model)
        recording, model = self._record(file), file.model
        player = Player(recording, Setup(self.device.platform, self.device.index))
        checked = self._check(file, player)
        built = {name: each.get_info(pyopencl().program_info.BINARIES)[0] for name, each in player.programs.items()}
        binaries = {name: bytes(binary) for name, binary in built.items() if binary}
        listed = tuple(StoredBinary(name=name, length=len(binary)) for name, binary in binaries.items())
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


def save_regrouped(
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

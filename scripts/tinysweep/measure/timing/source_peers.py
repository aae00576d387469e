"""A whole model's peers: other runtimes on the model that it came from, each checked against its reference."""

from collections.abc import Collection, Iterator, Mapping

from tinysweep.core.records import Cache, Measurement
from tinysweep.devices.cpu.launcher import CpuLauncher
from tinysweep.devices.launcher import Launcher
from tinysweep.graph.model import ModelFile
from tinysweep.measure.timing.checked import Watched, rejection
from tinysweep.measure.timing.peers import BuiltPeer
from tinysweep.measure.timing.sampling import Sampler
from tinysweep.measure.verify.comparison import Wrong, relative_error
from tinysweep.measure.verify.outputs import ModelOutputs
from tinysweep.measure.workers.builder import brief
from tinysweep.measure.workers.worker import announce, deadline
from tinysweep.peers.tail import Unsuited


def source_peers(
    launcher: Launcher,
    file: ModelFile,
    outputs: ModelOutputs,
    cache: Cache,
    lost: Mapping[object, Measurement],
    only: Collection[str] | None,
) -> Iterator[BuiltPeer]:
    """Each, or those with these codes. The model must have an `onnx` source."""
    if isinstance(launcher, CpuLauncher):
        yield _onnx_runtime(launcher, file, outputs, cache, lost)


def _onnx_runtime(
    launcher: Launcher, file: ModelFile, outputs: ModelOutputs, cache: Cache, lost: Mapping[object, Measurement]
) -> BuiltPeer:
    from tinysweep.peers.onnx_file import NAME, file_runner
    from tinysweep.peers.onnx_runtime import OnnxRuntime

    source, launches = file.model.onnx, len(file.model.calls)
    assert source is not None
    if NAME in lost:
        return BuiltPeer(lost[NAME])
    announce(NAME)
    launcher.settle()
    inputs = {name: file.array(f"input/{number}") for number, name in enumerate(source.inputs)}
    try:
        with deadline("building and running", launches):
            run, results = file_runner(source.path, inputs, launcher.limits.units)
    except Unsuited as reason:
        return BuiltPeer(Measurement(config=NAME, status="invalid", detail=brief(reason)))
    peer = OnnxRuntime(launcher).peer(run, results)
    got = [results[place] for place in source.outputs]
    if outputs.jumps:  # its quantised sums may saturate, and it is still the peer to beat
        accuracy = {"error": max(map(relative_error, got, (each.values for each in outputs.expected)))}
    else:
        try:
            accuracy = outputs.for_other_formulas().check(got)._asdict()
        except Wrong as wrong:
            return BuiltPeer(rejection(NAME, wrong))
    row = Measurement(config=NAME, status="ok", detail=peer.detail).model_copy(update=accuracy)
    return BuiltPeer(row, Sampler(Watched(peer.batch, launches), cache, wakes_slowly=True))

"""A whole model's peers: other runtimes on the model that it came from, each checked against its reference."""

import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from math import prod
from pathlib import Path
from typing import TypeVar

from tinysweep.config.workloads import AttentionDef, GgufDef, TorchDef
from tinysweep.core.records import Cache, Measurement
from tinysweep.devices.launcher import Launcher
from tinysweep.graph.bounded import Array
from tinysweep.graph.model import ModelFile, OnnxSource
from tinysweep.graph.planning import signature_of
from tinysweep.measure.timing.checked import Watched, rejection
from tinysweep.measure.timing.peers import BuiltPeer
from tinysweep.measure.timing.sampling import Sampler
from tinysweep.measure.verify.comparison import Wrong
from tinysweep.measure.verify.outputs import ModelOutputs
from tinysweep.measure.workers.builder import brief
from tinysweep.measure.workers.worker import announce, deadline
from tinysweep.peers.library import Peer
from tinysweep.peers.llama_cpp import WAYS, LlamaBench
from tinysweep.peers.runtimes import SourceModel, language_runtimes, runtimes
from tinysweep.peers.tail import Unsuited

UNHURRIED = 0  # a peer's compiling is no candidate's, so it has the housekeeping's limit, and not `timing.timeout_s`
NARROWER_ERROR = 0.05
Built = TypeVar("Built")
Check = Callable[[Sequence[Array]], Mapping[str, float]]  # raises Wrong


def _onnx_path(file: ModelFile, source: OnnxSource) -> Path:
    if not source.packed:
        return source.path
    folder = Path(tempfile.mkdtemp())  # the worker's temporary files go when its job ends
    for name in source.packed:
        file.array(f"onnx/{name}").tofile(folder / name)
    return folder / source.path


def _accuracy(got: Sequence[Array], outputs: ModelOutputs) -> Mapping[str, float]:
    """Raises Wrong."""
    if outputs.jumps:  # its quantised sums may saturate, and it is still the peer to beat
        return {"error": outputs.distance(got)}
    return outputs.for_other_formulas().check(got)._asdict()


def _closeness(got: Sequence[Array], outputs: ModelOutputs) -> Mapping[str, float]:
    """Of a peer whose activations are float16 where ours are float32. Raises Wrong."""
    if not (error := outputs.distance(got)) <= NARROWER_ERROR:
        raise Wrong(f"it is {error:.2g} from the reference")
    return {"error": error}


def _each(
    builders: Mapping[str, Callable[[], Built]],
    ready: Callable[[str, Built], BuiltPeer],
    launcher: Launcher,
    lost: Mapping[object, Measurement],
    only: Collection[str] | None,
) -> Iterator[BuiltPeer]:
    for name, build in builders.items():
        if only is not None and name not in only:
            continue
        if name in lost:
            yield BuiltPeer(lost[name])
            continue
        announce(name)
        launcher.settle()
        try:
            with deadline("compiling", UNHURRIED):
                built = build()
            peer = ready(name, built)
        except Unsuited as reason:
            peer = BuiltPeer(Measurement(config=name, status="invalid", detail=brief(reason)))
        except Wrong as wrong:
            peer = BuiltPeer(rejection(name, wrong))
        yield peer


def _checked(check: Check, launches: int, cache_state: Cache, name: str, peer: Peer) -> BuiltPeer:
    with deadline("running", launches):
        results = peer.results()
    row = Measurement(config=name, status="ok", detail=peer.detail, code=name).model_copy(update=check(results))
    return BuiltPeer(row, Sampler(Watched(peer.batch, launches), cache_state, wakes_slowly=True))


def _unchecked(launches: int, name: str, bench: LlamaBench) -> BuiltPeer:
    row = Measurement(config=name, status="ok", detail=bench.detail, code=name)
    return BuiltPeer(row, Sampler(Watched(bench, launches), "warm"))


def source_peers(
    launcher: Launcher,
    file: ModelFile,
    outputs: ModelOutputs,
    cache_state: Cache,
    lost: Mapping[object, Measurement],
    only: Collection[str] | None,
) -> Iterator[BuiltPeer]:
    """Each, or those with these codes. One that is not installed gets a row too. The model must have an `onnx`."""
    source = file.model.onnx
    assert source is not None
    inputs = {name: file.array(f"input/{number}") for number, name in enumerate(source.inputs)}
    kind = AttentionDef if source.torch.get("kind") == "attention" else TorchDef
    definition = kind(**source.torch) if source.torch else None
    model = SourceModel(cache(partial(_onnx_path, file, source)), inputs, definition)

    def check(results: Sequence[Array]) -> Mapping[str, float]:
        return _accuracy([results[place] for place in source.outputs], outputs)

    ready = partial(_checked, check, len(file.model.calls), cache_state)
    return _each(runtimes(launcher, model), ready, launcher, lost, only)


def language_peers(
    launcher: Launcher,
    file: ModelFile,
    outputs: ModelOutputs,
    cache_state: Cache,
    lost: Mapping[object, Measurement],
    only: Collection[str] | None,
) -> Iterator[BuiltPeer]:
    """Likewise for a model that has a `gguf`."""
    from tinysweep.gguf_models.seeded import path_of

    model = file.model
    definition, (tokens, position) = GgufDef(**model.gguf), signature_of(model).inputs
    context, path = max(position.ends or (0,)) + prod(tokens.shape or ()), cache(partial(path_of, definition))
    if launcher.limits.language == "c":
        benches = {
            name: partial(LlamaBench, path, definition, context, launcher.limits, way) for name, way in WAYS.items()
        }
        return _each(benches, partial(_unchecked, len(model.calls)), launcher, lost, only)
    ready = partial(_checked, partial(_closeness, outputs=outputs), len(model.calls), cache_state)
    return _each(language_runtimes(launcher, path, definition, context), ready, launcher, lost, only)

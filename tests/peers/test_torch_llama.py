"""PyTorch's decoder computes the file's model. Its graph is captured only on a GPU, so here it is just called."""

from types import SimpleNamespace

import pytest

from gguf_files import TINY, save_tiny
from tinysweep.config.workloads import GgufDef
from tinysweep.core.records import NEAREST
from tinysweep.gguf_models.file import GgufFile
from tinysweep.gguf_models.llama import Reference
from tinysweep.measure.verify.comparison import relative_error


@pytest.mark.parametrize("is_prompt", [False, True])
def test_a_step_gives_the_references_results(tmp_path, is_prompt):
    pytest.importorskip("torch")
    from tinysweep.peers.torch_llama import llama_peer

    definition = GgufDef(kind="gguf", path=save_tiny(tmp_path / "tiny.gguf"), is_prompt=is_prompt)
    peer = llama_peer(definition.path, definition, TINY.context, "cpu", lambda run: SimpleNamespace(time=run), None)
    count, position = definition.step(TINY.context)
    caches, tokens = TINY.seeded_state(TINY.context, count)
    logits = Reference(GgufFile(definition.path), caches).logits(tokens, position)
    expected = [cache[:, position : position + count] for cache in caches[-2:]] if is_prompt else [logits]
    for got, wanted in zip(peer.results(), expected, strict=True):
        assert relative_error(got.ravel(), wanted.ravel()) < 5e-3
    assert peer.detail.startswith(NEAREST)


def test_each_mode_of_the_compiler_keeps_running_its_own_code(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    from torch._inductor import compile_fx

    from tinysweep.peers.runtimes import COMPILE_MODES
    from tinysweep.peers.torch_llama import llama_peer

    compilations, runs = [], []

    def compile_graph(graph, inputs, config_patches, **_):
        compilations.append(tuned := config_patches.get("max_autotune", False))
        return lambda *tensors: runs.append(tuned) or graph(*tensors)

    monkeypatch.setattr(compile_fx, "compile_fx", compile_graph)
    torch.compiler.reset()
    definition = GgufDef(kind="gguf", path=save_tiny(tmp_path / "tiny.gguf"))
    peers = [
        llama_peer(definition.path, definition, TINY.context, "cpu", lambda run: SimpleNamespace(time=run), mode)
        for mode in COMPILE_MODES.values()
    ]
    runs.clear()
    for peer in peers * 2:
        peer.results()
    assert (compilations, runs) == ([False, True], [False, True] * 2)

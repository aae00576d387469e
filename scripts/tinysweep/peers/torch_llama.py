"""PyTorch on one step of a GGUF file's model, all in float16. Quantised weights are widened to that."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from tinysweep.config.workloads import GgufDef
from tinysweep.core.linear import QUANTISED
from tinysweep.core.records import NEAREST
from tinysweep.devices.launcher import Batch
from tinysweep.gguf_models.file import GgufFile
from tinysweep.gguf_models.llama import EMBEDDING, OUTPUT_NORM, Llama, output_name
from tinysweep.peers.library import Peer
from tinysweep.peers.torch_module import warmed_peer, with_compiler

JOINED = {"qkv": ("attn_q", "attn_k", "attn_v"), "gate_up": ("ffn_gate", "ffn_up")}
ALONE = ("attn_norm", "attn_output", "ffn_norm", "ffn_down")


class TorchDecoder(torch.nn.Module):  # type: ignore[misc]
    """Its position is fixed, so it reads no more of a cache than is filled, and one token needs no mask."""

    def __init__(self, file: GgufFile, position: int, device: str) -> None:
        super().__init__()
        self.llama, self.position = Llama.of(file), position

        def weights(*names: str) -> Any:
            rows = torch.cat([torch.tensor(file.values(f"{name}.weight"), device=device).half() for name in names])
            return torch.nn.Parameter(rows.squeeze(0), requires_grad=False)

        groups = JOINED | {name: (name,) for name in ALONE}
        self.layers = torch.nn.ModuleList(
            torch.nn.ParameterDict({key: weights(*(f"blk.{n}.{each}" for each in own)) for key, own in groups.items()})
            for n in range(self.llama.layers)
        )
        self.table, self.output_norm, self.output = map(weights, (EMBEDDING, OUTPUT_NORM, output_name(file)))

    def _norm(self, x: Any, weight: Any) -> Any:
        return functional.rms_norm(x, weight.shape, weight, self.llama.epsilon)

    def forward(self, tokens: Any, mask: Any, cosines: Any, sines: Any, *caches: Any) -> list[Any]:
        """A token's logits. A prompt's chunk has a mask, and ends as ours does, with the last layer's caches."""
        llama, start, end = self.llama, self.position, self.position + len(tokens)
        x = functional.embedding(tokens, self.table)

        def rotated(heads: Any) -> Any:
            pairs = heads.unflatten(2, (-1, 2))
            return (pairs * cosines + pairs.flip(3) * sines).flatten(2)

        for layer, keys, values in zip(self.layers, caches[::2], caches[1::2], strict=True):
            joined = functional.linear(self._norm(x, layer["attn_norm"]), layer["qkv"])
            heads = joined.unflatten(1, (-1, llama.head_size)).transpose(0, 1)
            q, k, v = heads.split([llama.heads, llama.kv_heads, llama.kv_heads])
            keys[:, start:end], values[:, start:end] = rotated(k), v
            if mask is not None and layer is self.layers[-1]:
                return [keys[:, start:end], values[:, start:end]]
            seen = keys[None, :, :end], values[None, :, :end]
            attended = functional.scaled_dot_product_attention(rotated(q)[None], *seen, mask, enable_gqa=True)
            x = x + functional.linear(attended[0].transpose(0, 1).flatten(1), layer["attn_output"])
            gate, up = functional.linear(self._norm(x, layer["ffn_norm"]), layer["gate_up"]).chunk(2, 1)
            x = x + functional.linear(functional.silu(gate) * up, layer["ffn_down"])
        return [functional.linear(self._norm(x, self.output_norm), self.output)]


@lru_cache(maxsize=1)
def _decoder(path: Path, position: int, device: str) -> Any:
    """One for every mode, since a large model's weights take many seconds to convert."""
    return TorchDecoder(GgufFile(path), position, device)


def llama_peer(
    path: Path,
    definition: GgufDef,
    context: int,
    device: str,
    batch_of: Callable[[Callable[[], object]], Batch],
    mode: str | None,
) -> Peer:
    llama, (count, position) = Llama.of(file := GgufFile(path)), definition.step(context)
    caches, tokens = llama.seeded_state(context, count)
    positions = position + np.arange(count)
    angles, hidden = llama.angles(file, positions)[..., None], np.arange(position + count) > positions[:, None]
    mask = torch.tensor(np.where(hidden, -np.inf, 0), device=device).half() if definition.is_prompt else None
    state = (torch.tensor(each, device=device).half() for each in (np.cos(angles), np.sin(angles) * [-1, 1], *caches))
    inputs = torch.tensor(tokens, device=device), mask, *state
    step, detail = _decoder(path, position, device), f"PyTorch {torch.__version__}, float16"
    if any(tensor.type in QUANTISED for tensor in file.tensors.values()):
        detail = f"{NEAREST}: the weights were made float16 beforehand; {detail}"
    if mode:  # freezing would fold a matrix-vector product's cast into its weights, and so double their bytes
        step, detail = with_compiler(step, mode, detail, freezing=False)
    return warmed_peer(lambda: step(*inputs), batch_of, detail)

"""`kind: gguf`: one step of a Llama in plain tinygrad, either a decoded token or a chunk of a prompt.

Each `contiguous` ends a kernel, so that every product and every attention stands alone.
"""

from functools import partial
from itertools import groupby

import numpy as np
from tinygrad import Tensor, UOp, Variable

from tinysweep.bridge.ggml import unpacked
from tinysweep.bridge.sources import in_node
from tinysweep.bridge.tracing import Trace
from tinysweep.config.workloads import GgufDef
from tinysweep.core.linear import QUANTISED
from tinysweep.core.plan import STOPS, TOKENIZER
from tinysweep.gguf_models.file import GgufFile, Stored
from tinysweep.gguf_models.llama import EMBEDDING, OUTPUT_NORM, Llama, Reference, output_name
from tinysweep.gguf_models.seeded import path_of
from tinysweep.gguf_models.tokenizer import stop_tokens, tokenizer_of
from tinysweep.graph.bounded import Array
from tinysweep.workloads.built import Built

FLOAT_DTYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}


class Decoder:
    def __init__(self, file: GgufFile, caches: list[Array]) -> None:
        self._file, self._llama, self.trace = file, Llama.of(file), Trace(splits_sums=False)
        angles = self._llama.angles(file, np.arange(caches[0].shape[1]))[:, None, :, None]
        arrays = {"cosines": np.cos(angles) * [1, 1], "sines": np.sin(angles) * [-1, 1]}
        self.tensors = {name: Tensor(values.astype(np.float32)).realize() for name, values in arrays.items()}
        for layer in range(self._llama.layers):  # its keys' heads, and then its values'
            self.tensors[f"cache {layer}"] = Tensor(np.vstack(caches[2 * layer : 2 * layer + 2])).realize()
        every = [name.removesuffix(".weight") for name in file.tensors]
        joined = [names for layer in range(self._llama.layers) for names in self._projections(layer)]
        for names in [*joined, *([name] for name in every if not any(name in each for each in joined))]:
            data = b"".join(file.data(f"{name}.weight").tobytes() for name in names)
            dtype = FLOAT_DTYPES.get(self._stored(names[0]).type, "uint8")
            self.tensors[" ".join(names)] = Tensor(data, dtype=dtype).realize()

    def _stored(self, name: str) -> Stored:
        return self._file.tensors[f"{name}.weight"]

    def _projections(self, layer: int) -> list[list[str]]:
        """Q, K and V are one product, as far as they are of one type."""
        every = (f"blk.{layer}.attn_{name}" for name in "qkv")
        return [list(names) for _, names in groupby(every, lambda name: self._stored(name).type)]

    def _weights(self, *names: str, rows: Tensor | None = None) -> Tensor:
        shapes, kind = [self._stored(name).shape for name in names], self._stored(names[0]).type
        shape, data = (sum(each[0] for each in shapes), *shapes[0][1:]), self.tensors[" ".join(names)]
        if rows is not None:
            shape, data = (len(rows), shape[1]), data.reshape(shape[0], -1)[rows]
        return unpacked(data, kind, *shape) if kind in QUANTISED else data.reshape(shape).float()

    def _linear(self, x: Tensor, *names: str) -> Tensor:
        with in_node(" ".join(names)):
            return x @ self._weights(*names).T

    def _norm(self, x: Tensor, name: str) -> Tensor:
        with in_node(name):
            return (
                x * (x.square().mean(1, keepdim=True) + self._llama.epsilon).rsqrt() * self._weights(name)
            ).contiguous()

    def _rotated(self, x: Tensor, start: UOp) -> Tensor:
        cosines, sines = (self.tensors[name][start : start + len(x)] for name in ("cosines", "sines"))
        pairs = x.unflatten(2, (-1, 2))
        return (pairs * cosines + pairs.flip(3) * sines).flatten(2)

    def _attention(self, x: Tensor, layer: int, start: UOp) -> Tensor:
        count, end, size = len(x), start + len(x), self._llama.head_size
        parts: list[Tensor] = []
        for names in self._projections(layer):
            parts += self._linear(x, *names).contiguous().split([self._stored(name).shape[0] for name in names], 1)
        q, k, v = (part.reshape(count, -1, size) for part in parts)
        cache = self.tensors[f"cache {layer}"]
        with in_node(f"blk.{layer}.cache"):
            cache[:, start:end].assign(self._rotated(k, start).cat(v, dim=1).transpose(0, 1).half())
        keys, values = cache.chunk(2)
        with in_node(f"blk.{layer}.attention"):
            queries = self._rotated(q, start).contiguous().reshape(count, len(keys), -1, size).permute(1, 2, 0, 3)
            places = Tensor.arange(keys.shape[1])[:end] - Tensor.arange(count)[:, None]
            mask = places <= Tensor(start) if count > 1 else None
            keys, values = (each[:, None, :end].float() for each in (keys, values))
            return queries.scaled_dot_product_attention(keys, values, mask).permute(2, 0, 1, 3).flatten(1).contiguous()

    def hidden(self, tokens: Tensor, start: UOp) -> Tensor:
        with in_node(EMBEDDING):
            x = self._weights(EMBEDDING, rows=tokens).contiguous()
        for layer in range(self._llama.layers):
            self.trace.schedule([x])  # all at once, the time would grow with the square of the layers
            attended = self._attention(self._norm(x, f"blk.{layer}.attn_norm"), layer, start)
            x = (x + self._linear(attended, f"blk.{layer}.attn_output")).contiguous()
            normed = self._norm(x, f"blk.{layer}.ffn_norm")
            gate = self._linear(normed, f"blk.{layer}.ffn_gate").silu().contiguous()
            hidden = (gate * self._linear(normed, f"blk.{layer}.ffn_up")).contiguous()
            x = (x + self._linear(hidden, f"blk.{layer}.ffn_down")).contiguous()
        return x

    def logits(self, token: Tensor, start: UOp) -> Tensor:
        return self._linear(self._norm(self.hidden(token, start), OUTPUT_NORM), output_name(self._file))


def _text(file: GgufFile) -> dict[str, Tensor]:
    tokenizer = tokenizer_of(file)
    stored: dict[str, Array] = {STOPS: np.array([-1, *stop_tokens(file)], np.int32)}  # a buffer cannot be empty
    stored |= {TOKENIZER: np.frombuffer(tokenizer.to_str().encode(), np.uint8).copy()} if tokenizer else {}
    return {name: Tensor(values).realize() for name, values in stored.items()}


def build(definition: GgufDef) -> Built:
    llama = Llama.of(file := GgufFile(path_of(definition)))
    count, position = definition.step(context := min(definition.context, llama.context))
    caches, ids = llama.seeded_state(context, count)
    decoder, tokens, reference = Decoder(file, caches), Tensor(ids).realize(), Reference(file, caches)
    start = Variable("position", 0, context - count).bind(position)
    origin = f"{file.identity} {context}"
    built = partial(
        Built,
        inputs={"tokens": tokens},
        gguf=definition,
        origin=origin,
        parts=tuple(definition.parts),
        trace=decoder.trace,
    )
    if not definition.is_prompt:
        logits, kept = decoder.logits(tokens, start).flatten(), decoder.tensors | _text(file)
        return built([logits], lambda: [reference.logits(ids, position)], names=["logits"], shared=kept)

    # A prompt only fills the caches, so it ends at the last layer's, and tinygrad leaves the rest out.
    def last_caches() -> list[Array]:
        reference.hidden(ids, position)
        return [cache[:, position : position + count] for cache in caches[-2:]]

    decoder.hidden(tokens, start)
    written = decoder.tensors[f"cache {llama.layers - 1}"][:, start : start + count].chunk(2)
    return built([each.float() for each in written], last_caches, names=["keys", "values"], shared=decoder.tensors)

"""The `llama` architecture, as a file describes it, and its float64 reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tinysweep.core.errors import UserError
from tinysweep.gguf_models.file import GgufFile
from tinysweep.graph.bounded import Array

EMBEDDING, OUTPUT, OUTPUT_NORM, ROPE_FACTORS = "token_embd", "output", "output_norm", "rope_freqs"
REFERENCE_ROWS = 4096  # of a matrix at a time


@dataclass(frozen=True)
class Llama:
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    context: int = 4096  # that it was trained for
    epsilon: float = 1e-5
    rope_base: float = 5e5
    rope_scale: float = 1

    @classmethod
    def of(cls, file: GgufFile) -> Self:
        """Raises UserError for anything in the file that the model would not follow."""
        if (architecture := file.fields.get("general.architecture")) != "llama":
            raise UserError(f"{file.path} has the architecture {architecture!r}, and tinysweep takes only 'llama'")

        def field(name: str, default: Any = None) -> Any:
            if not isinstance(value := file.fields.get(f"llama.{name}", default), int | float) or not value > 0:
                raise UserError(f"{file.path} should have a positive number as llama.{name}, and has {value}")
            return value

        if (scaling := file.fields.get("llama.rope.scaling.type", "linear")) not in ("none", "linear"):
            raise UserError(f"{file.path} scales its positions by {scaling!r}, and tinysweep takes only 'linear'")
        width, heads, table = field("embedding_length"), field("attention.head_count"), f"{EMBEDDING}.weight"
        factor = file.fields.get("llama.rope.scaling.factor") or file.fields.get("llama.rope.scale_linear")
        llama = cls(
            *(field("block_count"), width, field("feed_forward_length"), heads),
            kv_heads=field("attention.head_count_kv", heads),
            head_size=field("attention.key_length", width // heads),
            vocabulary=file.tensors[table].shape[0] if table in file.tensors else 0,
            context=field("context_length"),
            epsilon=field("attention.layer_norm_rms_epsilon"),
            rope_base=field("rope.freq_base", 1e4),
            rope_scale=factor if factor and scaling == "linear" else 1,
        )
        if field("rope.dimension_count", llama.head_size) != llama.head_size or heads % llama.kv_heads:
            raise UserError(f"{file.path} rotates only a part of each head, or groups its heads unevenly")
        optional = {f"{OUTPUT}.weight": (llama.vocabulary, width), f"{ROPE_FACTORS}.weight": (llama.head_size // 2,)}
        wanted = llama.shapes | {name: shape for name, shape in optional.items() if name in file.tensors}
        for name in wanted | file.tensors:
            if (found := name in file.tensors and file.tensors[name].shape) != wanted.get(name):
                cause = f"has the shape {list(found)}, and not {list(wanted[name])}" if found and name in wanted else ""
                raise UserError(
                    f"{name} in {file.path} {cause or ('is no part of a plain Llama' if found else 'is missing')}"
                )
        return llama

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the tensors that every file has."""
        width, queries, keys = self.width, self.heads * self.head_size, self.kv_heads * self.head_size
        layer = {"attn_norm": (width,), "attn_q": (queries, width), "attn_k": (keys, width), "attn_v": (keys, width)}
        layer |= {"attn_output": (width, queries), "ffn_norm": (width,), "ffn_down": (width, self.hidden)}
        layer |= dict.fromkeys(("ffn_gate", "ffn_up"), (self.hidden, width))
        named = {f"blk.{number}.{name}": shape for number in range(self.layers) for name, shape in layer.items()}
        named |= {EMBEDDING: (self.vocabulary, width), OUTPUT_NORM: (width,)}
        return {f"{name}.weight": shape for name, shape in named.items()}

    def angles(self, file: GgufFile, positions: Array) -> Array:
        """For each position, and each pair of a head's neighbouring elements."""
        rates = self.rope_base ** -(np.arange(0, self.head_size, 2) / self.head_size) / self.rope_scale
        factors = file.values(name)[0] if (name := f"{ROPE_FACTORS}.weight") in file.tensors else 1
        return np.outer(positions, rates / factors)

    def seeded_state(self, context: int, count: int) -> tuple[list[Array], Array]:
        """The caches and the tokens with which a step is checked and timed."""
        rng, shape = np.random.default_rng(0), (self.kv_heads, context, self.head_size)
        caches = [rng.standard_normal(shape, np.float32).astype(np.float16) for _ in range(2 * self.layers)]
        return caches, rng.integers(0, self.vocabulary, count, np.int32)


def output_name(file: GgufFile) -> str:
    return OUTPUT if f"{OUTPUT}.weight" in file.tensors else EMBEDDING


class Reference:
    """NumPy on the dequantised weights. Each layer has a cache of keys and one of values: [head, position, element]."""

    def __init__(self, file: GgufFile, caches: Sequence[Array]) -> None:
        self._file, self._llama, self.caches = file, Llama.of(file), caches

    def _linear(self, x: Array, name: str) -> Array:
        starts = range(0, self._file.tensors[f"{name}.weight"].shape[0], REFERENCE_ROWS)
        return np.hstack([x @ self._file.values(f"{name}.weight", slice(n, n + REFERENCE_ROWS)).T for n in starts])

    def _norm(self, x: Array, name: str) -> Array:
        size = np.sqrt((x * x).mean(axis=1, keepdims=True) + self._llama.epsilon)
        return np.asarray(x / size * self._file.values(f"{name}.weight"))

    def _attention(self, x: Array, layer: int, positions: Array) -> Array:
        llama, end = self._llama, positions[-1] + 1
        q, k, v = (self._linear(x, f"blk.{layer}.attn_{n}").reshape(len(x), -1, llama.head_size) for n in "qkv")
        q, k = (
            (each.view(complex) * np.exp(1j * llama.angles(self._file, positions))[:, None]).view(float)
            for each in (q, k)
        )
        keys, values = self.caches[2 * layer : 2 * layer + 2]
        keys[:, positions], values[:, positions] = k.swapaxes(0, 1), v.swapaxes(0, 1)
        for head in range(llama.heads):
            own = head * llama.kv_heads // llama.heads
            scores = q[:, head] @ keys[own, :end].T.astype(float) / np.sqrt(llama.head_size)
            scores[np.arange(end) > positions[:, None]] = -np.inf
            weights = np.exp(scores - scores.max(axis=1, keepdims=True))
            q[:, head] = weights @ values[own, :end].astype(float) / weights.sum(axis=1, keepdims=True)
        return self._linear(q.reshape(len(x), -1), f"blk.{layer}.attn_output")

    def hidden(self, tokens: Array, position: int) -> Array:
        """It fills the caches, which round to their own type."""
        x = self._file.values(f"{EMBEDDING}.weight", tokens)
        for layer in range(self._llama.layers):
            x = x + self._attention(self._norm(x, f"blk.{layer}.attn_norm"), layer, position + np.arange(len(x)))
            normed = self._norm(x, f"blk.{layer}.ffn_norm")
            gate, up = (self._linear(normed, f"blk.{layer}.ffn_{name}") for name in ("gate", "up"))
            x = x + self._linear(gate * (0.5 + 0.5 * np.tanh(gate / 2)) * up, f"blk.{layer}.ffn_down")
        return x

    def logits(self, tokens: Array, position: int) -> Array:
        return self._linear(self._norm(self.hidden(tokens, position), OUTPUT_NORM), output_name(self._file))

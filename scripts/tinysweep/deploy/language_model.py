"""A tuned GGUF model: tokens in, and tokens or logits out."""

import ctypes
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from math import isfinite
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tinysweep.core.errors import UserError
from tinysweep.core.plan import STOPS, TOKENIZER, Plan
from tinysweep.deploy.model import TunedModel

if TYPE_CHECKING:
    from tokenizers import Tokenizer

    from tinysweep.deploy.device_sampling import DeviceSampler

Logits = np.ndarray[Any, np.dtype[np.float32]]
SHORT_REST = 8  # of a chunk: fewer tokens than this share are decoded sooner one by one
RUN = 256  # weights that sampling sums together


def sampled(logits: Logits, temperature: float, rng: np.random.Generator) -> int:
    """It picks a run of the vocabulary and then a token in it, since one running sum of all would be slow."""
    if not temperature or not isfinite(top := logits.max()):
        return int(logits.argmax())
    with np.errstate(over="ignore"):
        weights = np.exp((logits - top) / np.float32(max(temperature, 1e-30)))

    def drawn(shares: Logits) -> int:
        totals = shares.cumsum(dtype=np.float64)
        return int(totals.searchsorted(totals[-1] * rng.random(), "right"))

    start = RUN * drawn(np.add.reduceat(weights, np.arange(0, len(weights), RUN)))
    return start + drawn(weights[start : start + RUN])


class LanguageModel(TunedModel):
    """It remembers which tokens its cache holds, so a prompt that starts like the last one costs only its rest."""

    def __init__(self, plan: Plan, weights: Path, threads: int) -> None:
        super().__init__(plan, weights, threads)
        assert plan.prompt
        self._plan, self._weights, self._cached, self._turn = plan, weights, list[int](), threading.RLock()
        self.context, self._chunk = max(plan.inputs[1].ends or ()) + 1, plan.prompt.inputs[0].span.size // 4
        self.vocabulary = self.outputs["logits"].shape[0]
        self.stop_tokens = frozenset(self._stored(STOPS).view(np.int32)[1:].tolist())
        self._logits, self._sampler = self.outputs["logits"].new()[0], self._device_sampler()

    def _device_sampler(self) -> "DeviceSampler | None":
        if not self.gpu:
            return None
        from tinysweep.deploy.device_sampling import DeviceSampler

        graph, *addresses = self._native.lend(len(self.inputs) + len(self.outputs))
        return DeviceSampler(self.gpu, self._plan.limits.arch, self.vocabulary, graph, addresses)

    def _stored(self, name: str) -> np.ndarray[Any, Any]:
        storage, offset, size = self._plan.shared.spans[name]
        return np.fromfile(self._weights, np.uint8, size, offset=self._plan.weights.offsets[storage] + offset)

    @cached_property
    def tokenizer(self) -> "Tokenizer":
        """The file's own, as the `tokenizers` package has it."""
        from tokenizers import Tokenizer

        if TOKENIZER not in self._plan.shared.spans:
            raise UserError(f"{self.name} has no tokenizer of a kind that tinysweep knows: give `generate` token ids")
        return Tokenizer.from_str(self._stored(TOKENIZER).tobytes().decode())

    def encode(self, text: str) -> list[int]:
        """With the file's first token, if it asks for one. Bytes that were no UTF-8 become question marks."""
        return list(self.tokenizer.encode(text.encode(errors="replace").decode()).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens)))

    def run(self, inputs: Mapping[str, Any], out: Mapping[str, Any] | None = None) -> dict[str, Any]:
        with self._turn:
            self._cached = []  # the caller may write to any position
            return super().run(inputs, out)

    def _checked(self, tokens: Sequence[int], more: int = 0) -> list[int]:
        if isinstance(tokens, str | bytes) or not all(isinstance(token, Integral) for token in tokens):
            raise UserError("a prompt is a list of token ids, such as `model.encode(text)`")
        if unknown := [token for token in tokens if not 0 <= token < self.vocabulary]:
            raise UserError(f"{self.name} has no token {unknown[0]}: its ids are 0 to {self.vocabulary - 1}")
        if not len(tokens):
            raise UserError("the prompt has no tokens")
        if (needed := len(tokens) + max(more - 1, 0)) > self.context:
            raise UserError(
                f"that takes {needed} positions, and {self.name} was tuned with a `context` of {self.context}"
            )
        return list(map(int, tokens))

    def _step(self, token: int, out: Logits) -> None:
        super().run({"tokens": np.array([token], np.int32), "position": np.int32(len(self._cached))}, {"logits": out})
        self._cached.append(token)

    def _read_chunk(self, tokens: list[int]) -> None:
        """A short chunk is padded, and later tokens overwrite that. One at the cache's end starts early instead."""
        start, ids = min(len(self._cached), self.context - self._chunk), np.zeros(self._chunk, np.int32)
        own, position, native = tokens[start : start + self._chunk], np.array(start, np.int32), self._native
        ids[: len(own)] = own
        addresses = (ctypes.c_void_p * 2)(ids.ctypes.data, position.ctypes.data)
        if error := native.prompt(native.handle, addresses):
            raise native.failure(error, self.name)
        self._cached[start:] = own

    def _cache(self, tokens: list[int]) -> None:
        if self._cached != tokens:
            pairs = zip(self._cached, tokens, strict=False)
            self._cached = [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
        while (len(tokens) - len(self._cached)) * SHORT_REST > self._chunk:
            self._read_chunk(tokens)
        for token in tokens[len(self._cached) :]:
            self._step(token, self._logits)

    def _next_tokens(self, known: list[int], most: int, temperature: float, rng: np.random.Generator) -> list[int]:
        with self._turn:
            self._cache(known[:-1])
            if not self._sampler:
                self._step(known[-1], self._logits)
                return [sampled(self._logits, temperature, rng)]
            seeds = rng.bit_generator.random_raw(min(most, self._sampler.burst)).tolist()
            drawn = self._sampler.decode(known[-1], len(self._cached), temperature, seeds)
            self._cached += [known[-1], *drawn[:-1]]
            return drawn

    def generate(
        self,
        prompt: Sequence[int],
        tokens: int | None = None,
        temperature: float = 0,
        seed: int | None = None,
        stop: Collection[int] | None = None,
    ) -> Iterator[int]:
        """Up to `tokens` new ones, or until the context is full. It ends before one of `stop`, or of the file's."""
        for name, value in (("tokens", tokens), ("seed", seed)):
            if not (value is None or (isinstance(value, Integral) and value >= 0)):
                raise UserError(f"`{name}` should be a whole number from 0 on, and is {value!r}")
        if not (isfinite(temperature) and temperature >= 0):
            raise UserError(f"the temperature should be 0 or more, and is {temperature}")
        known, ends = self._checked(prompt, tokens or 0), self.stop_tokens if stop is None else stop
        rng, start = np.random.default_rng(seed), len(known)
        end = self.context + 1 if tokens is None else start + tokens

        def stream() -> Iterator[int]:
            while len(known) < end:
                most = end - len(known) if len(known) > start else 1  # the first token waits for no others
                for token in self._next_tokens(known, most, temperature, rng):
                    if token in ends:
                        return
                    known.append(token)
                    yield token

        return stream()

    def logits(self, tokens: Sequence[int]) -> Logits:
        """One row for each position, from an empty cache."""
        rows = np.empty((len(known := self._checked(tokens)), self.vocabulary), np.float32)
        with self._turn:
            self._cached = []
            for token, row in zip(known, rows, strict=True):
                self._step(token, row)
        return rows

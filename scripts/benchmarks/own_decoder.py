"""tinygrad's own Llama under `tuned`, with no sweep, in turn with `generate` on the same file.

DEV=CPU .venv/bin/python scripts/benchmarks/own_decoder.py RESULTS MODEL.gguf [SECONDS]
"""

import sys
from collections import Counter
from functools import partial
from importlib import import_module
from types import ModuleType

from in_turn import medians_us
from language_model import loaded
from tinygrad import nn

import tinysweep

PROMPT, FIRST_TOKENS, TIMED_FROM = [504, 3575, 282], 4, 200


def main(results: str, gguf: str, seconds: str = "3") -> None:
    amd = sys.modules["tinygrad.llm.kernels.amd"] = ModuleType("amd")  # the wheel lacks it
    vars(amd).update(Linear=nn.Linear, amd_custom_kernels_supported=lambda _: False)
    vars(amd).update(gated_delta_prefill=None, flash_attention=None)
    with tinysweep.tuned(frozen=True) as applied:
        model = import_module("tinygrad.llm.model").Transformer.from_gguf(gguf, max_context=1024)[0]
        streams = {
            "tinygrad's": model.generate(list(PROMPT)),
            "generate": loaded(results, False).generate(PROMPT, stop=()),
        }
        for number, _ in zip(range(TIMED_FROM), zip(*streams.values(), strict=True), strict=False):
            if number == FIRST_TOKENS:
                misses = applied.misses
        for name, time_us in medians_us(
            {name: partial(next, s) for name, s in streams.items()}, float(seconds)
        ).items():
            print(f"{name}: {1e6 / time_us:.0f} tokens/s")
    print(f"{applied.misses - misses} misses after the first tokens. These stay tinygrad's in the captured step:")
    print(*Counter(f"  {miss.name}: {miss.reason}" for miss in applied.missed if not miss.once), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

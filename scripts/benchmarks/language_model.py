"""A tuned GGUF model from a user's program: its speed and memory, and its logits beside llama.cpp's.

.venv/bin/python scripts/benchmarks/language_model.py RESULTS MODEL.gguf [TEXT_FILE]

With a text, both are held to float64 on its first 2,000 tokens. That needs the package llama-cpp-python.
"""

import csv
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import numpy as np

import tinysweep
from tinysweep.deploy.language_model import LanguageModel
from tinysweep.gguf_models.file import GgufFile
from tinysweep.gguf_models.llama import Llama, Reference
from tinysweep.graph.bounded import Array

PROMPT, CACHED, DECODED, ROUNDS = 512, 256, 32, 8
PASSAGES, PASSAGE_TOKENS = 4, 500
PEAK = """
import sys, tinysweep
list(tinysweep.load(sys.argv[1], relaxed=True).generate([1] * 512, 32, stop=()))
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


def loaded(results: str, relaxed: bool) -> LanguageModel:
    model = tinysweep.load(results, relaxed=relaxed)
    assert isinstance(model, LanguageModel)
    return model


def rates(model: LanguageModel) -> tuple[float, float]:
    """Tokens a second: decoded around the timed position, and of a prompt."""
    rng, gaps, prompts = np.random.default_rng(0), list[float](), []
    for _ in range(ROUNDS):
        prompt, start = rng.integers(0, model.vocabulary, PROMPT).tolist(), time.perf_counter()
        list(model.generate(prompt, 1, stop=()))
        prompts.append(time.perf_counter() - start)
        times = [time.perf_counter() for _ in model.generate(prompt[: CACHED - DECODED // 2], DECODED + 1, stop=())]
        gaps.append((times[-1] - times[0]) / (len(times) - 1))
    return 1 / statistics.median(gaps), PROMPT / statistics.median(prompts)


def log_shares(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def errors(results: str, path: Path, text: str) -> Iterator[tuple[str, float, float]]:
    """For each passage: a contender, its mean KL divergence from float64, and its largest error in a logit."""
    models = {"plain": loaded(results, False), "relaxed": loaded(results, True)}
    peer = import_module("llama_cpp").Llama(str(path), n_ctx=PASSAGE_TOKENS, logits_all=True, verbose=False)
    llama = Llama.of(file := GgufFile(path))
    for tokens in np.reshape(models["plain"].encode(text)[: PASSAGES * PASSAGE_TOKENS], (PASSAGES, PASSAGE_TOKENS)):
        caches = np.zeros((2 * llama.layers, llama.kv_heads, PASSAGE_TOKENS, llama.head_size), np.float16)
        exact = log_shares(wanted := Reference(file, list(caches)).logits(tokens, 0))
        peer.reset()
        peer.eval(tokens.tolist())
        found = {name: model.logits(tokens) for name, model in models.items()}
        for name, logits in (found | {"llama.cpp": peer.scores[:PASSAGE_TOKENS]}).items():
            divergence = (np.exp(exact) * (exact - log_shares(logits))).sum(axis=1).mean()
            yield name, divergence, np.abs(logits - wanted).max()


def main(results: str, gguf: str, text: str | None = None) -> None:
    with Path(results, "tables/summary.csv").open(encoding="utf-8-sig") as table:
        [row] = (row for row in csv.DictReader(table) if row["tokens_per_s"])
    print(
        "summary.csv: {:.1f} tokens/s, and {:.0f} of a prompt".format(
            *(float(row[f"{kind}tokens_per_s"]) for kind in ("", "prompt_"))
        )
    )
    for relaxed in (False, True):
        print(
            "{}: {:.1f} tokens/s, and {:.0f} of a prompt".format(
                "relaxed" if relaxed else "plain", *rates(loaded(results, relaxed))
            )
        )
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK, results])) * 1024
    print(f"{peak / 1e6:.0f} MB at most, for a file of {Path(gguf).stat().st_size / 1e6:.0f} MB")
    found = list(errors(results, Path(gguf), Path(text).read_text("utf-8"))) if text else []
    for name in dict.fromkeys(name for name, *_ in found):
        divergences, gaps = zip(*(rest for own, *rest in found if own == name), strict=True)
        print(f"{name}: a mean KL divergence of {statistics.mean(divergences):.3g}, and logits within {max(gaps):.3g}")


if __name__ == "__main__":
    main(*sys.argv[1:])

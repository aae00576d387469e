"""`tinysweep generate RESULTS --prompt TEXT`."""

import argparse
import sys
import time
from collections.abc import Sequence

from tokenizers.decoders import DecodeStream

from tinysweep.core.errors import UserError
from tinysweep.deploy.language_model import LanguageModel
from tinysweep.deploy.load import load


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tinysweep generate", description="Continues a text with a tuned GGUF model.")
    parser.add_argument("results", nargs="?", default="results/local", help="the run, or an export (results/local)")
    parser.add_argument("--prompt", required=True, help="the text, as it is: no chat template is applied")
    parser.add_argument("--tokens", type=int, help="at most this many (default: until the text or the context ends)")
    parser.add_argument("--temperature", type=float, default=0, help="0, the default, takes the likeliest token")
    parser.add_argument("--seed", type=int, help="for the same text at every run")
    parser.add_argument("--workload", help="may be left out where there is one")
    parser.add_argument("--device", help="may be left out where there is one")
    parser.add_argument("--threads", type=int, help="on the CPU")
    parser.add_argument("--relaxed", action="store_true", help="admit winners that round differently")
    given = parser.parse_args(arguments)
    model = load(given.results, given.workload, device=given.device, threads=given.threads, relaxed=given.relaxed)
    if not isinstance(model, LanguageModel):
        raise UserError(f"{model.name} is no language model: `generate` takes a workload of `kind: gguf`")
    prompt = model.encode(given.prompt)
    text, times = DecodeStream(ids=prompt, skip_special_tokens=True), [time.perf_counter()]
    for token in model.generate(prompt, given.tokens, given.temperature, given.seed):
        print(text.step(model.tokenizer, token) or "", end="", flush=True)
        times.append(time.perf_counter())
    print(flush=True)
    speeds = [f"{len(prompt)} tokens of prompt in {times[1] - times[0]:.3f} s"] if times[1:] else []
    speeds += [f"{(len(times) - 2) / (times[-1] - times[1]):.1f} tokens/s"] if times[2:] else []
    print("; ".join([f"{len(times) - 1} new tokens", *speeds]), file=sys.stderr)
    return 0

"""From a GGUF file to tokens: `generate`, `logits`, the command and an export."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinysweep
from deploy.test_export import exported, make, run
from families.test_cuda import needs_nvrtc
from gguf_files import TINY, save_tiny
from harness import CPU, CUDA, Lab
from tinysweep.cli import main
from tinysweep.core.errors import UserError
from tinysweep.core.records import Timing
from tinysweep.deploy.device_sampling import SOURCE
from tinysweep.deploy.language_model import sampled
from tinysweep.devices.cuda.compiler import compile_cuda
from tinysweep.gguf_models.file import GgufFile
from tinysweep.gguf_models.llama import Reference

TOKENS = np.random.default_rng(0).integers(2, TINY.vocabulary, TINY.context).tolist()
IN_C = """
#include <stdio.h>
#include "model.h"
int main(void) {
  tiny_instance *model;
  static float logits[264];
  int tokens[16] = {7, 8, 9}, position = 0, best = 0;
  const void *inputs[] = {tokens, &position};
  if (tiny_create(&model, "weights.bin", 0) || tiny_prompt(model, inputs)) return 1;
  tokens[0] = 10, position = 3;
  if (tiny_run(model, inputs, (void *[]){logits})) return 2;
  for (int token = 0; token < 264; token++) best = logits[token] > logits[best] ? token : best;
  printf("%d", best);
  position = 49;
  if (tiny_prompt(model, inputs) != TINY_OUT_OF_RANGE) return 3;
  position = -1;
  return tiny_run(model, inputs, (void *[]){logits}) != TINY_OUT_OF_RANGE;
}
"""


def expected_logits(lab, tokens):
    caches = np.zeros((2 * TINY.layers, TINY.kv_heads, TINY.context, TINY.head_size), np.float16)
    return Reference(GgufFile(lab.folder / "kept.gguf"), caches).logits(np.array(tokens), 0)


def greedy(lab, prompt, count):
    known = list(prompt)
    for _ in range(count):
        known.append(int(expected_logits(lab, known)[-1].argmax()))
    return known[len(prompt) :]


def tables_count_tokens(lab):
    [row] = (row for row in lab.table("summary") if row["workload"] == "tiny")
    assert float(row["tokens_per_s"]) == pytest.approx(1e6 / float(row["time_us"]), rel=1e-2)
    assert float(row["prompt_tokens_per_s"]) > 0 < float(row["bandwidth_fraction"])
    assert not row["symbolic"]
    positions = Timing.load(lab.paths.timing(row["device"], "tiny")).by_position
    assert [position for position, each in positions.items() if each.time_us] == [0, 8, 16, 32, 47, 63]


def logits_agree_with_float64(lab, model):
    np.testing.assert_allclose(model.logits(TOKENS), expected_logits(lab, TOKENS), atol=5e-3)


def prompts_of_any_length_are_continued(lab, model):
    """Short of a chunk, at its border, into the cache's last chunk, and after prompts that share a start."""
    for length in (62, 1, 3, 16, 17, 18, 40, 52, 5):
        assert list(model.generate(TOKENS[:length], 3, stop=())) == greedy(lab, TOKENS[:length], 3), length
    assert len(list(model.generate(TOKENS[:60], stop=()))) == 5
    first, *_ = expected = greedy(lab, TOKENS[:9], 4)
    assert list(model.generate(TOKENS[:9], 4, stop=[first])) == []
    model(tokens=[3], position=2)
    assert list(model.generate(TOKENS[:9], 4, stop=())) == expected


def streams_take_turns(lab, model):
    prompts = [TOKENS[start : start + 20] for start in range(4)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda prompt: list(model.generate(prompt, 4, stop=())), prompts))
    assert found == [greedy(lab, prompt, 4) for prompt in prompts]


def tokens_are_drawn_from_the_softmax(lab, model):
    logits = expected_logits(lab, TOKENS[:2])[-1]
    shares = np.exp((logits - logits.max()) / (temperature := logits.std() / 2))
    drawn = [next(model.generate(TOKENS[:2], 1, temperature, seed, stop=())) for seed in range(2000)]
    np.testing.assert_allclose(np.bincount(drawn, minlength=len(logits)) / 2000, shares / shares.sum(), atol=0.03)
    texts = [list(model.generate(TOKENS[:2], count, 1e300, seed=1, stop=())) for count in (40, 30)]
    assert texts[0][:30] == texts[1]
    assert len(set(texts[0])) > 30
    assert list(model.generate(TOKENS[:2], 40, stop=())) == greedy(lab, TOKENS[:2], 40)


def bad_input_is_refused_at_once(model):
    for call, cause in [
        (lambda: model.generate("text"), "a list of token ids"),
        (lambda: model.generate([]), "no tokens"),
        (lambda: model.generate([264]), "no token 264"),
        (lambda: model.generate(TOKENS[:60], 6), "65 positions.*`context` of 64"),
        (lambda: model.generate([1], -1), "`tokens` should be a whole number"),
        (lambda: model.generate([1], seed=-1), "`seed` should be"),
        (lambda: model.generate([1], 1, float("nan")), "temperature"),
        (lambda: model.logits([*TOKENS, 1]), "65 positions"),
        (lambda: model(tokens=[1], position=64), "'position' is 64, and was tuned for 0 to 63"),
    ]:
        with pytest.raises(UserError, match=cause):
            call()


def the_command_prints_the_new_text_alone(lab, model, capsys):
    expected = model.decode(list(model.generate(model.encode("the 12"), 12)))
    assert main(["generate", str(lab.paths.out), "--prompt", "the 12", "--tokens", "12"]) == 0
    printed = capsys.readouterr()
    assert printed.out.rstrip("\ufffd\n") == expected.rstrip("\ufffd\n")
    assert "new tokens; 4 tokens of prompt" in printed.err


def an_export_reads_prompts_in_c(lab):
    folder = exported(lab, lab.folder / "tiny", "--prefix", "tiny")
    assert list(tinysweep.load(folder).generate(TOKENS[:20], 2, stop=())) == greedy(lab, TOKENS[:20], 2)
    (folder / "example.c").write_text(IN_C)
    assert make(folder, "CFLAGS=-O1 -Wall") == ""
    assert [int(run("./example", cwd=folder))] == greedy(lab, [7, 8, 9, 10], 1)


@pytest.mark.parametrize("device", [CPU, CUDA])
def test_a_file_is_tuned_and_generates_without_itself(tmp_path, capsys, device):
    """One test, so that the run is made once however tests are shared out."""
    lab = Lab(tmp_path).configure(devices=[device], strategies=["library"])
    assert "tinysweep generate" in lab.run(save_tiny(tmp_path / "tiny.gguf"), "--budget", "0")
    shutil.rmtree(lab.paths.work)
    (tmp_path / "tiny.gguf").rename(tmp_path / "kept.gguf")
    model = tinysweep.load(lab.paths.out)
    tables_count_tokens(lab)
    logits_agree_with_float64(lab, model)
    prompts_of_any_length_are_continued(lab, model)
    streams_take_turns(lab, model)
    tokens_are_drawn_from_the_softmax(lab, model)
    bad_input_is_refused_at_once(model)
    the_command_prints_the_new_text_alone(lab, model, capsys)
    an_export_reads_prompts_in_c(lab)


def test_a_bad_file_is_named_before_any_job(lab):
    path = save_tiny(lab.folder / "tiny.gguf")
    path.write_bytes(path.read_bytes()[:-100])
    assert "tiny.gguf is truncated" in lab.run(path, status=2)
    assert not lab.paths.work.exists()


@needs_nvrtc
def test_the_sampler_builds_for_any_gpu():
    assert all(compile_cuda(SOURCE.read_text(), arch) for arch in ("sm_75", "sm_90"))


def test_sampling_follows_the_softmax():
    logits, rng = np.full(700, -np.inf, np.float32), np.random.default_rng(0)
    logits[[0, 255, 256, 699]] = 2 * np.log([0.1, 0.2, 0.3, 0.4])
    counts = np.bincount([sampled(logits, 2, rng) for _ in range(4000)])
    assert counts.nonzero()[0].tolist() == [0, 255, 256, 699]
    np.testing.assert_allclose(counts[counts > 0] / 4000, [0.1, 0.2, 0.3, 0.4], atol=0.03)
    assert sampled(logits, 0, rng) == sampled(logits, 1e-300, rng) == 699
    logits[5] = np.inf
    assert sampled(logits, 1, rng) == 5

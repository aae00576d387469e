"""Headers, vocabularies and the reference, from files that the `gguf` package wrote."""

from dataclasses import replace

import gguf
import numpy as np
import pytest

from gguf_files import BYTE_TOKENS, PIECES, TINY, over_bytes, save_tiny, sentence_pieces
from tinysweep.core.errors import UserError
from tinysweep.gguf_models.file import GgufFile
from tinysweep.gguf_models.llama import Llama, Reference
from tinysweep.gguf_models.tokenizer import stop_tokens, tokenizer_of


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tiny.gguf"


@pytest.mark.parametrize("type_name", ["F16", "BF16", "Q8_0", "Q4_0", "Q5_1"])
def test_it_reads_what_the_gguf_package_reads(path, type_name):
    file = GgufFile(save_tiny(path, type_name))
    assert replace(Llama.of(file), epsilon=TINY.epsilon) == TINY
    for tensor in gguf.GGUFReader(path).tensors:
        expected = gguf.dequantize(tensor.data, tensor.tensor_type)
        np.testing.assert_array_equal(file.values(tensor.name).ravel(), expected.ravel())


def with_tensor(name, kind="F32"):
    values = np.ones((4, 256), np.float32)
    raw = gguf.GGMLQuantizationType[kind]
    return lambda writer: writer.add_tensor(name, gguf.quantize(values, raw), raw_dtype=raw)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda writer: writer.add_string("general.architecture", "mamba"), "the architecture 'mamba'"),
        (with_tensor("output.weight", "TQ2_0"), "output.weight in .* has the block type TQ2_0"),
        (with_tensor("output.weight"), r"output.weight in .* has the shape \[4, 256\], and not \[264, 64\]"),
        (with_tensor("blk.0.attn_q.bias"), "attn_q.bias in .* is no part of a plain Llama"),
        (lambda writer: writer.add_block_count(3), "blk.2.* is missing"),
        (lambda writer: writer.add_head_count(0), "a positive number as llama.attention.head_count"),
        (lambda writer: writer.add_rope_scaling_type(gguf.RopeScalingType.YARN), "by 'yarn'"),
        (lambda writer: writer.add_rope_dimension_count(8), "only a part of each head"),
    ],
)
def test_what_the_model_would_not_follow_is_named(path, spoil, cause):
    with pytest.raises(UserError, match=cause):
        Llama.of(GgufFile(save_tiny(path, describe=spoil)))


def test_a_file_that_is_cut_anywhere_is_named(path):
    whole = save_tiny(path).read_bytes()
    for length in (0, 3, 4, 20, 100, 1000, 5000, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(UserError, match="is truncated" if length >= 4 else "is not a GGUF file"):
            GgufFile(path)


@pytest.mark.parametrize(
    ("describe", "vocabulary", "text", "pieces"),
    [
        (over_bytes("smollm"), BYTE_TOKENS, "the the1234", "the Ġthe 1 2 3 4"),
        (over_bytes("gpt-2"), BYTE_TOKENS, "the the1234", "the Ġthe 1234"),
        (over_bytes("llama-bpe"), BYTE_TOKENS, "the the1234", "<s> the Ġthe 123 4"),
        (sentence_pieces, PIECES, "ab abaé", "<s> ▁ab ▁ a ba <0xC3> <0xA9>"),
    ],
)
def test_words_are_split_as_the_file_says(path, describe, vocabulary, text, pieces):
    file = GgufFile(save_tiny(path, describe=describe))
    tokenizer, awkward = tokenizer_of(file), " ab\n\tthé  漢 🙂"
    assert [vocabulary[number] for number in tokenizer.encode(text).ids] == pieces.split()
    assert tokenizer.decode(tokenizer.encode(awkward).ids) == awkward
    assert tokenizer.encode(vocabulary[1]).ids[-1:] == stop_tokens(file) == [1]


def test_an_unknown_way_to_split_words_is_not_guessed(path):
    assert tokenizer_of(GgufFile(save_tiny(path, describe=over_bytes("tekken")))) is None


def test_the_reference_gives_a_prompt_what_it_gives_its_tokens_one_by_one(path):
    file, tokens = GgufFile(save_tiny(path)), np.array([5, 200, 17, 17, 3])
    whole, stepped = (Reference(file, np.zeros((4, 2, 8, 16))) for _ in range(2))
    steps = [stepped.logits(tokens[[place]], place)[0] for place in range(5)]
    np.testing.assert_allclose(whole.logits(tokens, 0), steps, atol=1e-12)

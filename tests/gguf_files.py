"""A tiny Llama as a GGUF file, with a vocabulary of either kind."""

from unittest import mock

import gguf
from tokenizers.pre_tokenizers import ByteLevel

from tinysweep.gguf_models.llama import Llama
from tinysweep.gguf_models.seeded import write_seeded

TINY = Llama(layers=2, width=64, hidden=96, heads=4, kv_heads=2, head_size=16, vocabulary=264, context=64)
MERGES = ["t h", "th e", "Ġ the", "1 2", "12 3", "123 4"]
BYTE_TOKENS = ["<s>", "<|im_end|>", *sorted(ByteLevel.alphabet()), *(merge.replace(" ", "") for merge in MERGES)]
PIECES = ["<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "ab", "ba", "▁ab"]


def over_bytes(pre):
    def describe(writer):
        writer.add_string("tokenizer.ggml.model", "gpt2")
        writer.add_tokenizer_pre(pre)
        writer.add_token_list(BYTE_TOKENS)
        writer.add_token_merges(MERGES)
        writer.add_token_types([gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.NORMAL] * 262)
        writer.add_bos_token_id(0)

    return describe


def sentence_pieces(writer):
    writer.add_string("tokenizer.ggml.model", "llama")
    writer.add_token_list(PIECES)
    writer.add_token_scores([0.0] * 261 + [-2.0, -1.0, -3.0])
    writer.add_token_types([gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256 + [gguf.TokenType.NORMAL] * 6)
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(1)


def save_tiny(path, type_name="Q8_0", describe=None):
    """`describe` is handed the writer, to add a vocabulary or to spoil the file."""
    describe = describe or over_bytes("smollm")
    with mock.patch.object(gguf.GGUFWriter, "add_tokenizer_model", lambda writer, _: describe(writer)):
        write_seeded(path, TINY, type_name)
    return path

"""A GGUF file's vocabulary as a tokenizer of the `tokenizers` package."""

from typing import Any

from gguf import TokenType
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from tinysweep.gguf_models.file import GgufFile

WORDS_OF_LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA_3 = ("llama3", "llama-v3", "llama-bpe")
ENDS = ("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>")
SPACE = "▁"


def _vocabulary(file: GgufFile) -> dict[str, Any]:
    prefix = "tokenizer.ggml."
    return {name.removeprefix(prefix): value for name, value in file.fields.items() if name.startswith(prefix)}


def _over_bytes(own: dict[str, Any], numbers: dict[str, int]) -> Tokenizer | None:
    bytes_ = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=own.get("pre") not in LLAMA_3)
    splits: dict[str, list[Any]] = {
        name: [pre_tokenizers.Split(Regex(WORDS_OF_LLAMA_3), "isolated")] for name in LLAMA_3
    }
    splits |= {"smollm": [pre_tokenizers.Digits(individual_digits=True)], "gpt-2": []}
    if own.get("pre") not in splits:
        return None
    merges = [tuple(merge.split(" ", 1)) for merge in own["merges"]]
    tokenizer = Tokenizer(models.BPE(numbers, merges, ignore_merges=own["pre"] in LLAMA_3))
    tokenizer.pre_tokenizer, tokenizer.decoder = (
        pre_tokenizers.Sequence([*splits[own["pre"]], bytes_]),
        decoders.ByteLevel(),
    )
    return tokenizer


def _sentence_pieces(own: dict[str, Any], numbers: dict[str, int]) -> Tokenizer:
    """Two pieces merge if they make a third, and the higher that one's score, the sooner."""
    ranked = sorted(numbers, key=lambda piece: -own["scores"][numbers[piece]])
    cuts = ((piece[:cut], piece[cut:]) for piece in ranked for cut in range(1, len(piece)))
    merges = [(left, right) for left, right in cuts if left in numbers and right in numbers]
    tokenizer, prefixed = Tokenizer(models.BPE(numbers, merges, byte_fallback=True)), own.get("add_space_prefix", True)
    tokenizer.normalizer = normalizers.Sequence(
        [*[normalizers.Prepend(SPACE)] * prefixed, normalizers.Replace(" ", SPACE)]
    )
    steps = [
        decoders.Replace(SPACE, " "),
        decoders.ByteFallback(),
        decoders.Fuse(),
        decoders.Strip(" ", int(prefixed), 0),
    ]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def tokenizer_of(file: GgufFile) -> Tokenizer | None:
    """None where the file has none, or splits words in a way that is not known here."""
    own = _vocabulary(file)
    tokens, kind = own.get("tokens", []), own.get("model")
    numbers = {token: number for number, token in enumerate(tokens)}
    if kind not in ("gpt2", "llama") or not own.get("merges" if kind == "gpt2" else "scores"):
        return None
    if not (tokenizer := (_over_bytes if kind == "gpt2" else _sentence_pieces)(own, numbers)):
        return None
    for token, role in zip(tokens, own.get("token_type", ()), strict=False):
        if role in (TokenType.CONTROL, TokenType.USER_DEFINED):
            tokenizer.add_tokens([AddedToken(token, normalized=False, special=role == TokenType.CONTROL)])
    if own.get("add_bos_token", kind == "llama" or own.get("pre") in LLAMA_3) and "bos_token_id" in own:
        first = [("first", own["bos_token_id"])]
        tokenizer.post_processor = processors.TemplateProcessing(single="first $A", special_tokens=first)
    return tokenizer


def stop_tokens(file: GgufFile) -> list[int]:
    own = _vocabulary(file)
    named = (own.get(f"{name}_token_id") for name in ("eos", "eot", "eom"))
    spelt = (number for number, token in enumerate(own.get("tokens", ())) if token in ENDS)
    return sorted({number for number in (*named, *spelt) if number is not None})

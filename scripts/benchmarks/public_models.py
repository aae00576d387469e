"""Four pretrained transformers from Hugging Face, each as one forward pass with no cache."""

from typing import Any

import torch
import transformers

Example = tuple[Any, dict[str, Any]]


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, name: str, **options: Any) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(name, use_kernels=False)  # PyTorch's own layers
        self.options = options

    def forward(self, **inputs: Any) -> Any:
        return self.model(**inputs, **self.options)[0]


def _tokens(count: int) -> Any:
    return torch.randint(1000, 30000, (1, count))


def whisper_tiny() -> Example:
    inputs = {"input_features": torch.randn(1, 80, 3000) / 2, "decoder_input_ids": _tokens(32)}
    return FirstOutput("openai/whisper-tiny", use_cache=False), inputs


def dinov2_small() -> Example:
    return FirstOutput("facebook/dinov2-small"), {"pixel_values": torch.randn(1, 3, 224, 224)}


def t5_small() -> Example:
    inputs = {"input_ids": _tokens(128), "decoder_input_ids": _tokens(32)}
    return FirstOutput("google-t5/t5-small", use_cache=False), inputs


def distilgpt2() -> Example:
    return FirstOutput("distilbert/distilgpt2", use_cache=False), {"input_ids": _tokens(128)}

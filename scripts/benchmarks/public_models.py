"""Public transformers, each as one forward pass with no cache.

`NAME` has its pretrained weights from Hugging Face. `seeded_NAME` needs no network, and has random ones.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

Inputs = dict[str, Any]
Example = tuple[Any, Inputs]


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, model.config.use_cache = model, False

    def forward(self, **inputs: Any) -> Any:
        return self.model(**inputs)[0]


def _tokens(count: int) -> Any:
    return torch.randint(1000, 30000, (1, count))


def _pretrained(name: str, inputs: Callable[[], Inputs]) -> Example:
    return FirstOutput(transformers.AutoModel.from_pretrained(name, use_kernels=False)), inputs()  # PyTorch's layers


def _seeded(kind: str, sizes: dict[str, int], inputs: Callable[[], Inputs]) -> Example:
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
    for vector in (each for each in model.parameters() if each.ndim == 1):  # exporters drop a bias of zeros
        vector.data += torch.randn_like(vector) / 20
    return FirstOutput(model), inputs()


def _both(name: str, kind: str, inputs: Callable[[], Inputs], **sizes: int) -> tuple[Callable[[], Example], ...]:
    """`sizes` are those in which the model differs from its kind's defaults."""
    return partial(_pretrained, name, inputs), partial(_seeded, kind, sizes, inputs)


whisper_tiny, seeded_whisper_tiny = _both(
    "openai/whisper-tiny",
    "whisper",
    lambda: {"input_features": torch.randn(1, 80, 3000) / 2, "decoder_input_ids": _tokens(32)},
)
dinov2_small, seeded_dinov2_small = _both(
    "facebook/dinov2-small",
    "dinov2",
    lambda: {"pixel_values": torch.randn(1, 3, 224, 224)},
    hidden_size=384,
    num_attention_heads=6,
    image_size=518,
    patch_size=14,
)
t5_small, seeded_t5_small = _both(
    "google-t5/t5-small", "t5", lambda: {"input_ids": _tokens(128), "decoder_input_ids": _tokens(32)}
)
distilgpt2, seeded_distilgpt2 = _both("distilbert/distilgpt2", "gpt2", lambda: {"input_ids": _tokens(128)}, n_layer=6)

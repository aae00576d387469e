"""Public models, each as one forward pass with no cache.

`NAME` has its pretrained weights from Hugging Face. `seeded_NAME` needs no network, and has random ones.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

Inputs = dict[str, Any]
Example = tuple[Any, Inputs]
BART_BASE = {"layers": 6, "attention_heads": 12, "ffn_dim": 3072}


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, model.config.use_cache = model, False

    def forward(self, **inputs: Any) -> Any:
        return self.model(**inputs)[0]


def _tokens(count: int) -> Any:
    return torch.randint(1000, 30000, (1, count))


def _image(pixels: int) -> Inputs:
    return {"pixel_values": torch.randn(1, 3, pixels, pixels)}


def _pretrained(name: str, inputs: Callable[[], Inputs]) -> Example:
    return FirstOutput(transformers.AutoModel.from_pretrained(name, use_kernels=False)), inputs()  # PyTorch's layers


def _seeded(kind: str, sizes: dict[str, Any], inputs: Callable[[], Inputs]) -> Example:
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
    for vector in (each for each in model.parameters() if each.ndim == 1):  # exporters drop a bias of zeros
        vector.data += torch.randn_like(vector) / 20
    return FirstOutput(model), inputs()


def _both(name: str, kind: str, inputs: Callable[[], Inputs], **sizes: Any) -> tuple[Callable[[], Example], ...]:
    """`sizes` are those in which the model differs from its kind's defaults."""
    return partial(_pretrained, name, inputs), partial(_seeded, kind, sizes, inputs)


wav2vec2, seeded_wav2vec2 = _both(
    "facebook/wav2vec2-base-960h", "wav2vec2", lambda: {"input_values": torch.randn(1, 2 * 16000)}
)
detr, seeded_detr = _both("facebook/detr-resnet-50", "detr", partial(_image, 320))
flan_t5_small, seeded_flan_t5_small = _both(
    "google/flan-t5-small",
    "t5",
    lambda: {"input_ids": _tokens(128), "decoder_input_ids": _tokens(32)},
    d_ff=1024,
    num_layers=8,
    num_heads=6,
    feed_forward_proj="gated-gelu",
)
mpnet, seeded_mpnet = _both("sentence-transformers/all-mpnet-base-v2", "mpnet", lambda: {"input_ids": _tokens(128)})
swin, seeded_swin = _both("microsoft/swin-tiny-patch4-window7-224", "swin", partial(_image, 224))
seeded_beit = partial(_seeded, "beit", {"use_relative_position_bias": True}, partial(_image, 224))
seeded_segformer = partial(_seeded, "segformer", {}, partial(_image, 512))
bart, seeded_bart = _both(
    "facebook/bart-base",
    "bart",
    lambda: {"input_ids": _tokens(128), "decoder_input_ids": _tokens(32)},
    d_model=768,
    **{f"{side}coder_{size}": n for side in ("en", "de") for size, n in BART_BASE.items()},
)

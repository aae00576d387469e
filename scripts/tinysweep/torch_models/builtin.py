"""The built-in models. Their numbers come from NumPy's generator, so every process and release of PyTorch agrees."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

TOKENS = 128
Example = tuple[Any, dict[str, Any]]  # a module, and its inputs by name


def _image(size: int, rng: np.random.Generator, batch: int) -> Any:
    return torch.from_numpy(rng.standard_normal((batch, 3, size, size), np.float32))


def _resnet50(rng: np.random.Generator, batch: int) -> Example:
    import timm

    return timm.create_model("resnet50"), {"x": _image(224, rng, batch)}


def _fastvit_t8(rng: np.random.Generator, batch: int) -> Example:
    import timm

    return timm.utils.reparameterize_model(timm.create_model("fastvit_t8").eval()), {"x": _image(256, rng, batch)}


def _vit_b16(rng: np.random.Generator, batch: int) -> Example:
    import timm

    return timm.create_model("vit_base_patch16_224"), {"x": _image(224, rng, batch)}


def _bert(rng: np.random.Generator, batch: int, **sizes: int) -> Example:
    from transformers import AttentionInterface, BertConfig, BertModel

    # Under its own name it gets a mask of all ones whenever it is traced or captured, which rules out FlashAttention.
    AttentionInterface.register("unmasked", AttentionInterface()["sdpa"])
    config = BertConfig(attn_implementation="unmasked", **sizes)
    tokens = torch.from_numpy(rng.integers(0, config.vocab_size, (batch, TOKENS)))
    return BertModel(config, add_pooling_layer=False), {"input_ids": tokens}


MODELS: dict[str, Callable[[np.random.Generator, int], Example]] = {
    "minilm": partial(_bert, hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    "bert_base": _bert,
    "vit_b16": _vit_b16,
    "fastvit_t8": _fastvit_t8,
    "resnet50": _resnet50,
}


def _drawn(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
    """The libraries start norms at 1 and 0, which an exporter drops or merges, and some scales near 0, which would
    hide a wrong layer. These keep activations near 1."""
    values = rng.random(shape, np.float32) * 2 - 1
    if name.endswith(("bias", "running_mean")):
        return values * 0.1
    if name.endswith("running_var"):
        return 1 + values * 0.25
    if name.endswith("gamma"):  # a residual branch's scale
        return 0.5 + values * 0.25
    if len(shape) == 1:
        return 0.9 + values * 0.25
    # Between FastViT's blocks, no residual makes up for what each GELU takes.
    gain = 1.3 if "reparam_conv" in name and "blocks" not in name else 1
    return values * gain * (3 * shape[0] / values.size) ** 0.5


def example(name: str, dtype: str, batch: int = 1) -> Example:
    rng, kind = np.random.default_rng(0), getattr(torch, dtype)
    module, inputs = MODELS[name](rng, batch)
    for key, tensor in sorted(module.state_dict().items()):
        if tensor.is_floating_point():
            tensor.copy_(torch.from_numpy(_drawn(key, tuple(tensor.shape), rng)))
    return module.to(kind), {key: each.to(kind) if each.is_floating_point() else each for key, each in inputs.items()}

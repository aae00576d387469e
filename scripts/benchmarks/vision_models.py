"""Public architectures with seeded weights. `unet` needs the package segmentation-models-pytorch."""

from functools import partial
from typing import Any

import timm
import torch


def _example(model: Any, pixels: int) -> tuple[Any, Any]:
    """One pass in training mode sets the batch norms, which keeps the activations near 1."""
    for norm in (each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)):
        norm.momentum = 1
        torch.nn.init.uniform_(norm.weight, 0.2, 0.6)
    with torch.no_grad():
        model.train()(torch.randn(2, 3, pixels, pixels))
    return model, torch.randn(1, 3, pixels, pixels)


def _of_timm(name: str) -> tuple[Any, Any]:
    return _example(timm.create_model(name), 224)


mobilenet_v3, regnet_y, densenet = (
    partial(_of_timm, n) for n in ("mobilenetv3_large_100", "regnety_008", "densenet121")
)
ghostnet, xception, inception_v3, rexnet = (
    partial(_of_timm, n) for n in ("ghostnet_100", "legacy_xception", "inception_v3", "rexnet_100")
)


def unet() -> tuple[Any, Any]:
    import segmentation_models_pytorch

    return _example(segmentation_models_pytorch.Unet("resnet18", encoder_weights=None), 256)

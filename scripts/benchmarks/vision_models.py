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


regnet_y = partial(_of_timm, "regnety_008")
densenet = partial(_of_timm, "densenet121")
ghostnet = partial(_of_timm, "ghostnet_100")
xception = partial(_of_timm, "legacy_xception")
inception_v3 = partial(_of_timm, "inception_v3")
rexnet = partial(_of_timm, "rexnet_100")
mobilenet_v3 = partial(_of_timm, "mobilenetv3_large_100")
resnext = partial(_of_timm, "resnext50_32x4d")
vovnet = partial(_of_timm, "ese_vovnet19b_dw")
efficientnet_v2 = partial(_of_timm, "tf_efficientnetv2_b0")


def unet() -> tuple[Any, Any]:
    import segmentation_models_pytorch

    return _example(segmentation_models_pytorch.Unet("resnet18", encoder_weights=None), 256)

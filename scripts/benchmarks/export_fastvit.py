"""Exports timm's fastvit_t8 to ONNX with seeded random weights, in its inference form. It needs PyTorch and timm.

usage: python scripts/benchmarks/export_fastvit.py fastvit_t8.onnx
"""

import sys

import timm
import torch
from timm.utils.model import reparameterize_model


def main(path: str) -> None:
    torch.manual_seed(0)
    # The usual layer scale of 1e-5 would hide a wrong block from a comparison of the outputs.
    model = reparameterize_model(timm.create_model("fastvit_t8", layer_scale_init_value=0.5).eval())
    torch.onnx.export(model, (torch.randn(1, 3, 256, 256),), path, input_names=["image"], dynamo=False)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""`kind: fastvit`: a part of FastViT's first stage, bare (`stage`) or as the exported model has it (`block`)."""

from tinysweep.config.workloads import FastvitDef
from tinysweep.workloads.built import Built, Inputs
from tinysweep.workloads.conv2d import convolve

INPUT = (1, 256, 32, 64)
# Weights, OIHW. Those with one input channel are depthwise, and all keep the image's size.
STAGE = ((64, 256, 1, 1), (64, 1, 3, 3), (64, 1, 7, 7), (256, 64, 1, 1), (64, 256, 1, 1))
BLOCK = STAGE[:4]


def build(definition: FastvitDef) -> Built:
    inputs, exported = Inputs(), definition.part == "block"
    x, values = inputs.normal(*INPUT)
    named = {"input": x}
    for place, shape in enumerate(BLOCK if exported else STAGE):
        channels, padding = shape[0], shape[2] // 2
        weight, weight_values = inputs.normal(*shape)
        bias, bias_values = inputs.normal(channels) if exported else (None, None)
        x = x.conv2d(weight, bias, groups=channels if shape[1] == 1 else 1, padding=padding)
        values = convolve(values, weight_values, (padding, padding))
        if bias_values is not None:
            values = values + bias_values[:, None, None]
        if exported and place == 0:
            scale, scale_values = inputs.normal(1, channels, 1, 1)
            residual, residual_values = inputs.normal(1, channels, *INPUT[2:])
            named["residual"] = residual
            x, values = x * scale + residual, values * scale_values + residual_values
    return Built([x], lambda: [values], named)

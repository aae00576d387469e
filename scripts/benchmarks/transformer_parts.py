"""Softmax, layer norm and attention at the sizes of a small transformer."""

from tinygrad import Tensor

from tinysweep.workloads.built import Inputs


def softmax() -> Tensor:
    return Inputs().normal(512, 2048)[0].softmax()


def layer_norm() -> Tensor:
    inputs = Inputs()
    return inputs.normal(1024, 768)[0].layernorm() * inputs.normal(768)[0] + inputs.normal(768)[0]


def attention() -> Tensor:
    inputs = Inputs()
    query, key, value = (inputs.normal(1, 8, 256, 64)[0] for _ in range(3))
    return query.scaled_dot_product_attention(key, value)

"""cuBLAS and cuDNN through PyTorch, in a captured graph, at full precision."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from tinysweep.core.dtypes import DTYPES
from tinysweep.core.problem import Conv
from tinysweep.devices.cuda.launcher import CudaLauncher, Graphs, Replay
from tinysweep.graph.bounded import Array
from tinysweep.peers.layers import Layer, Stage, Tensor, as_convolution, as_product, rearranged
from tinysweep.peers.library import Library, Peer
from tinysweep.peers.tail import Unsuited

BLAS, BLAS_LT, COLUMNS, NCHW, NHWC = "cuBLAS", "cuBLASLt", "cuBLAS on im2col", "cuDNN NCHW", "cuDNN channels-last"
FINISHES: dict[str, Callable[..., Any]] = {
    "add": torch.Tensor.add_,
    "mul": torch.Tensor.mul_,
    "relu": torch.relu_,
    "relu6": partial(functional.relu6, inplace=True),
    "sigmoid": torch.sigmoid_,
    "tanh": torch.tanh_,
    "silu": partial(functional.silu, inplace=True),
    "hardswish": partial(functional.hardswish, inplace=True),
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
}
Tail = list[tuple[str, Any]]


def _upload(values: Any) -> Any:
    """By way of float32, which holds them exactly: PyTorch takes no bfloat16 from NumPy."""
    return torch.from_numpy(np.array(values, np.float32, order="C")).to(getattr(torch, values.dtype.name)).cuda()


def _product(left: Any, right: Any, bias: Any, tail: Tail) -> Any:
    """Takes from `tail` whatever cuBLAS can fuse."""
    if left.ndim > 2:
        return torch.matmul(left, right) if bias is None else torch.matmul(left, right).add_(bias)
    first, argument = tail[0] if tail else ("", None)
    if first == "add" and getattr(argument, "shape", None) == (len(left), right.shape[1]):
        tail.pop(0)
        return torch.addmm(argument, left, right) if bias is None else (argument + bias).addmm_(left, right)
    if bias is None:
        return torch.mm(left, right)
    if len(bias) == 1 and first in ("relu", "gelu_tanh"):
        return torch._addmm_activation(bias[0], left, right, use_gelu=tail.pop(0)[0] != "relu")
    return torch.addmm(bias[0] if len(bias) == 1 else bias, left, right)


def _convolution(layer: Layer, method: str, image: Any, weight: Any, bias: Any, tail: Tail) -> Any:
    conv = layer.conv
    assert conv is not None
    padding = conv.padding
    if any(
        not start - step < end <= start
        for start, end, step in zip(padding, layer.end_padding, conv.stride, strict=True)
    ):
        image = functional.pad(image, (padding[1], layer.end_padding[1], padding[0], layer.end_padding[0]))
        padding = (0, 0)
    if method == COLUMNS:
        columns = functional.unfold(image, conv.window, conv.dilation, padding, conv.stride)
        if layer.out.order[-1] == 1:
            out = functional.linear(columns.mT, weight.flatten(1), None if bias is None else bias.flatten()).mT
            return out.unflatten(2, conv.out_size)
        out = torch.matmul(weight.flatten(1), columns).unflatten(2, conv.out_size)
        return out if bias is None else out.add_(bias)
    image = image.contiguous(memory_format=torch.channels_last if method == NHWC else torch.contiguous_format)
    arguments = (
        image,
        weight,
        None if bias is None else bias.flatten(),
        conv.stride,
        padding,
        conv.dilation,
        conv.groups,
    )
    if tail and tail[0][0] == "relu" and conv.groups == 1:
        tail.pop(0)
        return torch.cudnn_convolution_relu(*arguments)
    return functional.conv2d(*arguments)


class PyTorch(Library):
    methods = (BLAS, BLAS_LT, NCHW, NHWC, COLUMNS)

    @staticmethod
    def works() -> bool:
        return bool(torch.cuda.is_available())

    def __init__(self, launcher: CudaLauncher) -> None:
        self._launcher = launcher
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        torch.backends.cudnn.benchmark = True
        torch.backends.cuda.preferred_blas_library("cublas")  # its default, which `build` changes
        torch.cuda.set_device(launcher.index)
        self._stream = torch.cuda.ExternalStream(int(launcher.stream))
        torch.cuda.set_stream(self._stream)

    def layer(self, stage: Stage, method: str) -> Layer:
        problem = stage.problem
        dtype = min((factor.dtype for factor in problem.factors.values()), key=lambda name: DTYPES[name].bytes)
        if method == COLUMNS and not (isinstance(problem, Conv) and problem.groups == 1):
            raise Unsuited("im2col is for dense convolutions")
        return (as_product if method in (BLAS, BLAS_LT) else as_convolution)(stage, dtype)

    def _capture(self, enqueue: Replay) -> Replay:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(capture_error_mode="relaxed")
        try:
            enqueue()
        finally:
            graph.capture_end()
        graph.replay()  # the first replay also uploads it
        replay: Replay = graph.replay
        return replay

    def batch(self, run: Replay) -> Graphs:
        return Graphs(self._launcher, run, self._capture)

    def build(self, layers: Sequence[Layer], methods: Sequence[str], wanted: Sequence[int]) -> Peer:
        uploaded: dict[int, Any] = {}

        def value(tensor: Tensor | float | None, made: list[Any]) -> Any:
            if not isinstance(tensor, Tensor):
                return tensor
            if isinstance(tensor.data, int):
                return rearranged(made[tensor.data], layers[tensor.data].out, tensor, torch.permute, torch.reshape)
            if id(tensor) not in uploaded:
                uploaded[id(tensor)] = _upload(tensor.data).permute(tensor.from_stored)
            return uploaded[id(tensor)]

        biases = [None if layer.bias is None else _upload(layer.bias) for layer in layers]
        for layer, method in zip(layers, methods, strict=True):
            if layer.conv and not isinstance(layer.right.data, int):
                form = torch.channels_last if method == NHWC else torch.contiguous_format
                uploaded[id(layer.right)] = value(layer.right, []).contiguous(memory_format=form)

        def run() -> list[Any]:
            made: list[Any] = []
            for layer, method, bias in zip(layers, methods, biases, strict=True):
                torch.backends.cuda.preferred_blas_library("cublaslt" if method == BLAS_LT else "cublas")
                left, right = value(layer.left, made), value(layer.right, made)
                tail = [(op, value(arg, made)) for op, arg in layer.tail]
                out = (
                    _convolution(layer, method, left, right, bias, tail)
                    if layer.conv
                    else _product(left, right, bias, tail)
                )
                for op, argument in tail:
                    out = FINISHES[op](out, *([] if argument is None else [argument]))
                made.append(out)
            return [made[place].permute(layers[place].out.order).contiguous() for place in wanted]

        def results() -> list[Array]:
            return [out.float().cpu().numpy() for out in run()]

        detail = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}, TF32 off"
        return Peer(self.batch(run), results, detail)

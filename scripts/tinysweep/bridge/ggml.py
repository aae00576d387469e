"""tinygrad's own dequantisation of GGUF's blocks."""

from math import prod

from gguf import GGMLQuantizationType
from tinygrad import Tensor
from tinygrad.llm.gguf import ggml_data_to_tensor


def unpacked(data: Tensor, type_name: str, *shape: int) -> Tensor:
    """Lazily, so that each kernel that uses the weights reads their bytes."""
    return ggml_data_to_tensor(data.flatten(), prod(shape), GGMLQuantizationType[type_name].value).reshape(shape)

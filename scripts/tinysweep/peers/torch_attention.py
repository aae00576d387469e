"""PyTorch's fused attention, by one of its back ends."""

from collections.abc import Callable, Mapping

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from tinysweep.config.workloads import AttentionDef
from tinysweep.devices.launcher import Batch
from tinysweep.graph.bounded import Array
from tinysweep.peers.library import Peer
from tinysweep.peers.tail import Unsuited
from tinysweep.peers.torch_module import warmed_peer


def attention_peer(
    definition: AttentionDef,
    inputs: Mapping[str, Array],
    device: str,
    batch_of: Callable[[Callable[[], object]], Batch],
    backend: str,
) -> Peer:
    tensors = [torch.tensor(inputs[name]).to(device, getattr(torch, definition.dtype)) for name in definition.shapes]
    options = {"is_causal": definition.causal, "enable_gqa": tensors[0].shape != tensors[1].shape}

    def attend() -> list[object]:
        with sdpa_kernel(getattr(SDPBackend, backend)):
            return [torch.nn.functional.scaled_dot_product_attention(*tensors, **options)]

    try:
        attend()
    except RuntimeError as error:
        raise Unsuited(str(error)) from None
    return warmed_peer(attend, batch_of, f"PyTorch {torch.__version__}")

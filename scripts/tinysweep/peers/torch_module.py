"""PyTorch on a workload's own module, eager or compiled."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from tinysweep.config.workloads import TorchDef
from tinysweep.core.errors import UserError
from tinysweep.devices.launcher import Batch
from tinysweep.graph.bounded import Array
from tinysweep.peers.library import Peer
from tinysweep.peers.tail import Unsuited
from tinysweep.torch_models.loading import as_array, load_model, lock_progress_bars_by_thread

WARM_UPS = 3  # compiling, cuDNN's search and cuBLAS's workspace must all be done before a capture


def module_peer(
    definition: TorchDef,
    inputs: Mapping[str, Array],
    device: str,
    batch_of: Callable[[Callable[[], object]], Batch],
    mode: str | None,
) -> Peer:
    try:
        model = load_model(definition, device)
    except UserError as error:
        raise Unsuited(str(error)) from None
    tensors = [
        torch.tensor(inputs[name]).to(example) if name in inputs else example for name, example in model.inputs.items()
    ]
    detail = f"PyTorch {torch.__version__}, TF32 off"
    if mode:
        model.module.model, detail = with_compiler(model.module.model, mode, detail)
    return warmed_peer(lambda: model.module(*tensors), batch_of, detail)


def with_compiler(module: Any, mode: str, detail: str, freezing: bool = True) -> tuple[Any, str]:
    from torch._inductor import async_compile, config
    from torch._inductor.runtime.compile_tasks import _set_triton_ptxas_path

    lock_progress_bars_by_thread()
    # Without its pool, or with another ptxas than the pool's, this one process would compile every candidate.
    _set_triton_ptxas_path()
    async_compile.AsyncCompile.wait_pool_ready()
    config.freezing = freezing  # Dynamo reads it too, so it cannot be an option of `compile`
    return torch.compile(module, mode=mode, dynamic=False), f"{detail}, {'freezing, ' * freezing}mode {mode}"


def warmed_peer(
    call: Callable[[], Sequence[Any]], batch_of: Callable[[Callable[[], object]], Batch], detail: str
) -> Peer:
    latest: list[Any] = []

    def run() -> None:
        with torch.no_grad():
            latest[:] = call()

    def results() -> list[Array]:
        """Those of the captured graph, since that is what is timed."""
        batch_of(run).time()
        return list(map(as_array, latest))

    for _ in range(WARM_UPS):
        run()
    return Peer(batch_of(run), results, detail)

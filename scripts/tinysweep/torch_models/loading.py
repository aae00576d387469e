"""A `torch` workload's module and example inputs, from a built-in's name, a Python file or a `.pt2` file."""

import inspect
import random
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from tinysweep.config.python_files import call_function, run_file
from tinysweep.config.workloads import TorchDef
from tinysweep.core.errors import UserError
from tinysweep.graph.ast import numpy_dtype
from tinysweep.graph.bounded import Array
from tinysweep.torch_models import builtin


def tensors_in(value: object) -> list[Any]:
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def named_tensors(values: Mapping[Any, object]) -> dict[str, Any]:
    """Where one value holds several, they are numbered."""
    named: dict[str, Any] = {}
    for name, value in values.items():
        tensors = tensors_in(value)
        named |= {f"{name}_{place}" if len(tensors) > 1 else str(name): each for place, each in enumerate(tensors)}
    return named


def as_array(tensor: Any) -> Array:
    """PyTorch gives NumPy no bfloat16."""
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return np.array(tensor.float().numpy(), numpy_dtype("bfloat16"))
    return np.array(tensor.numpy())


class Flattened(torch.nn.Module):  # type: ignore[misc]
    """Tensors in and tensors out, as ONNX has it. Any other argument keeps the example's value."""

    def __init__(self, model: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        super().__init__()
        leaves, self.structure = pytree.tree_flatten((args, dict(kwargs)))
        self.fixed = {place: leaf for place, leaf in enumerate(leaves) if not isinstance(leaf, torch.Tensor)}
        self.model = model

    def result(self, *tensors: Any) -> Any:
        """As the model returns it."""
        leaves = list(tensors)
        for place, leaf in self.fixed.items():
            leaves.insert(place, leaf)
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        return self.model(*args, **kwargs)

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        return tuple(tensors_in(self.result(*tensors)))


@dataclass(frozen=True)
class TorchModel:
    module: Flattened
    inputs: dict[str, Any]  # in the order that `module` takes them
    program: Any = None  # a `.pt2` file's ExportedProgram


def _from_python(path: Path, function: str) -> tuple[Any, tuple[Any, ...], Mapping[str, Any]]:
    for seed in (torch.manual_seed, np.random.seed, random.seed):  # each peer's process calls the function again
        seed(0)
    given = call_function(run_file(path), function, path)
    parts = given if isinstance(given, tuple | list) else [given]
    if len(parts) != 2 or not isinstance(parts[0], torch.nn.Module) or not tensors_in(parts[1]):
        got = ", ".join(type(part).__name__ for part in parts)
        raise UserError(
            f"{function}() in {path} should return a torch.nn.Module and its example inputs (a tensor, or a tuple or "
            f"a dict with tensors), and returned {got}"
        )
    module, inputs = parts
    if isinstance(inputs, Mapping):
        return module, (), inputs
    return module, tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}


def _read_program(path: Path, device: str) -> Any:
    from torch.export.passes import move_to_device_pass

    try:
        with path.open("rb") as file:  # by its path, the suffix must be in lower case
            program = torch.export.load(file)
    except Exception as error:
        raise UserError(f"PyTorch {torch.__version__} cannot read {path} as an exported program: {error}") from None
    if not program.example_inputs:
        raise UserError(f"{path} was saved without its example inputs, which give the model its shapes and data")
    return move_to_device_pass(program, device)


def lock_progress_bars_by_thread() -> None:
    """PyTorch's tracers make one. Its usual lock is a semaphore, which Python reports as leaked when a worker ends."""
    with suppress(ImportError):
        import_module("tqdm").tqdm.set_lock(threading.RLock())


def load_model(definition: TorchDef, device: str) -> TorchModel:
    lock_progress_bars_by_thread()
    path, program = definition.path, None
    if path is None:
        assert definition.model is not None
        module, kwargs = builtin.example(definition.model, definition.dtype, definition.batch)
        args: tuple[Any, ...] = ()
    elif definition.is_exported:
        program = _read_program(path, device)
        module, (args, kwargs) = program.module(), program.example_inputs
    else:
        module, args, kwargs = _from_python(path, definition.function)  # type: ignore[assignment]
    parameters = inspect.signature(module.forward).parameters.values()
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    names += [f"input{place}" for place in range(len(names), len(args))]
    inputs = named_tensors({**dict(zip(names, args, strict=False)), **kwargs})
    flat = Flattened(module, args, kwargs)
    if program is None:  # which has its mode and its device built in
        flat.eval().to(device)
    return TorchModel(flat, {name: tensor.detach().to(device) for name, tensor in inputs.items()}, program)

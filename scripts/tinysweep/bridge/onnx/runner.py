"""tinygrad's ONNX runner, made safe to call again with other inputs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from tinygrad import Context, Tensor
from tinygrad.engine.jit import JitError
from tinygrad.nn.onnx import Domain, OnnxDataType, OnnxNode, OnnxRunner, OnnxValue, required_input_python_consts
from tinygrad.uop import Ops

from tinysweep.bridge.onnx.cuts import channels_last, ends_of_kernels, following_weights
from tinysweep.bridge.onnx.graph import DOMAINS, laid_out, operator, parsed, tensor_of
from tinysweep.bridge.onnx.operators import MENDED
from tinysweep.bridge.onnx.projections import join_projections
from tinysweep.bridge.onnx.qdq import rewrite_to_bytes
from tinysweep.bridge.onnx.quantised import CONVOLUTIONS, stored
from tinysweep.bridge.patches import compiling
from tinysweep.bridge.sources import in_node
from tinysweep.config.model_files import read_onnx
from tinysweep.core.errors import UserError

Values = dict[str, Any]


def _listed(tensor: Tensor) -> Any:
    """tinygrad would compile for the CPU to read a constant, which has no device."""
    return (tensor.clone("PYTHON") if tensor.uop.device is None else tensor).tolist()


class OnnxModel(OnnxRunner):
    """Some operators take Python values, such as Reshape's shape. A TinyJit cannot read a Tensor while it captures, so
    they are kept from call to call: but only for as long as nothing that they follow from has changed."""

    def __init__(self, graph: onnx.GraphProto, path: Path, opsets: Mapping[Any, int]) -> None:
        rewrite_to_bytes(graph)
        self._has_byte_images = any(node.op_type in CONVOLUTIONS for node in graph.node)
        self._channels_last = last = channels_last(graph)
        self._cuts = ends_of_kernels(graph, join_projections(graph, path) | last)
        self._weighted = following_weights(graph)
        self._init_from_graph(parsed(graph, path, opsets, lambda branch: OnnxModel(branch, path, opsets), last))
        declared = {value.name: value.type.tensor_type.elem_type for value in graph.output}
        self._dtypes = {name: OnnxDataType(n).to_dtype() for name, n in declared.items() if n in set(OnnxDataType)}
        self._kept: dict[object, Any] = {}
        self._kept_for: object = None
        self._sizes: dict[str, object] = {}  # of named dimensions, in this call
        self.is_random = False  # whether the last call drew random numbers

    def nodes(self) -> Iterator[OnnxNode]:
        """Those of its branches too."""
        for node in self.graph_nodes:
            yield node
            for value in node.opts.values():
                yield from value.nodes() if isinstance(value, OnnxModel) else ()

    def supports(self, node: OnnxNode) -> bool:
        try:
            self._select_op(node.op, node.opset_id)
        except NotImplementedError:
            return False
        return isinstance(node.opset_id.domain, Domain)

    def _parse_input(self, name: str, value: Any, spec: OnnxValue) -> Any:
        """tinygrad refuses every size for a dimension that has no name, and for a shape that is not declared."""
        if value is None or spec.is_sequence:
            return super()._parse_input(name, value, spec)
        if isinstance(value, np.ndarray | np.generic):
            value = tensor_of(np.asarray(value))
        tensor = value if isinstance(value, Tensor) else Tensor(value, dtype=spec.dtype)
        pairs = zip(spec.shape, tensor.shape, strict=False)
        fits = all(
            d == "?" or size == (self._sizes.setdefault(d, size) if isinstance(d, str) else d) for d, size in pairs
        )
        if not fits or len(spec.shape) not in (0, tensor.ndim):
            raise UserError(f"the input {name!r} has the shape {list(tensor.shape)}, and should be {list(spec.shape)}")
        return super()._parse_input(name, tensor, replace(spec, shape=tuple(map(int, tensor.shape))))

    def __call__(self, inputs: Values, debug: int = 0) -> Values:
        if missing := [name for name in self.graph_inputs if name not in inputs]:
            raise UserError(f"the model needs the inputs {', '.join(missing)}")
        self._sizes.clear()
        self.is_random = False
        given = {name: self._parse_input(name, inputs[name], spec) for name, spec in self.graph_inputs.items()}
        # A number or a vector that is not a Tensor can be compared for nothing, so it counts as a constant.
        fixed = {
            name: np.asarray(inputs[name]).tobytes()
            for name, value in given.items()
            if isinstance(value, Tensor) and value.ndim < 2 and not isinstance(inputs[name], Tensor)
        }
        if (key := (fixed, [getattr(value, "shape", None) for value in given.values()])) != self._kept_for:
            self._kept, self._kept_for = {}, key
        self.graph_values.update(given)
        with Context(TRAINING=int(self.is_training)):
            return self._run(self, self.graph_values, given.keys() - fixed.keys())

    def _run(self, graph: "OnnxModel", values: Values, varying: set[str]) -> Values:
        """`varying` names what follows from the inputs' values, and not from their shapes alone."""
        for node in graph.graph_nodes:
            try:
                with in_node(getattr(node, "name", "")):
                    results, varies = self._apply(graph, node, values, varying)
                made = dict(zip(node.outputs, results[: len(node.outputs)], strict=True))
                made |= {n: laid_out(made[n], n in graph._channels_last) for n in graph._cuts.intersection(made)}
                if graph is self and not varies:
                    made |= {name: self._once(name, made[name]) for name in made.keys() - self._weighted}
            except UserError:
                raise
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                if isinstance(error, JitError):
                    cause = "it depends on an input's values, which a TinyJit would fix. Pass that input from NumPy"
                place = f"the {operator(node)} that makes {node.outputs[0]!r}"
                raise UserError(f"tinygrad cannot run {place}: {cause}") from error
            values.update((name, value) for name, value in made.items() if name)  # "" is what is left out
            varying.update(filter(None, made) if varies else ())
        outputs = {name: values[name] for name in graph.graph_outputs}
        dtypes = {name: dtype for name, dtype in graph._dtypes.items() if isinstance(outputs[name], Tensor)}
        return outputs | {name: outputs[name].cast(dtype) for name, dtype in dtypes.items()}

    def _once(self, name: str, value: Any) -> Any:
        """What is stored and follows from shapes alone, as masks and positions do, is worked out at the first call."""
        if not isinstance(value, Tensor) or value.uop.base.op not in (Ops.CONTIGUOUS, Ops.AFTER):
            return value
        if name not in self._kept:
            self._kept[name] = value.realize()
        return self._kept[name]

    def _apply(
        self, graph: "OnnxModel", node: OnnxNode, values: Values, varying: set[str]
    ) -> tuple[Sequence[Any], bool]:
        """Its results, and whether they vary."""

        def read(name: str) -> Any:
            if name in varying:
                self._kept.clear()  # shapes may change from here on
                return _listed(values[name])
            if (graph, name) not in self._kept:
                self._kept[graph, name] = _listed(values[name])
            return self._kept[graph, name]

        def branch(taken: bool) -> tuple[list[Tensor], bool]:
            inner, within = node.opts["then_branch" if taken else "else_branch"], set(varying)
            outputs = self._run(inner, values | inner.graph_values, within)
            return list(outputs.values()), not within.isdisjoint((*node.inputs, *outputs))

        if node.op == "If":
            if node.inputs[0] in varying:
                pairs = list(zip(branch(True)[0], branch(False)[0], strict=True))
                if all(one.shape == other.shape for one, other in pairs):
                    return [values[node.inputs[0]].reshape(()).where(*pair) for pair in pairs], True
            return branch(bool(np.all(read(node.inputs[0]))))
        places = required_input_python_consts.get(node.op, ())
        if node.op == "Gather" and node.inputs[1] in graph.const_names:
            indices = values[node.inputs[1]]
            places = (1,) if indices.ndim < 2 and indices.numel() else ()  # tinygrad can turn only those into slices
        elif node.op == "ScatterND" and node.inputs[1] not in varying:
            places = (1,)
        arguments = [read(name) if name and place in places else values[name] for place, name in enumerate(node.inputs)]
        opts: Values = {"num_outputs": len(node.outputs)} if node.op == "Split" else {}
        opts = node.opts | {"intermediate_tensors": values} if node.op == "Gradient" else opts | node.opts
        stock = self._select_op(node.op, node.opset_id)
        mend = MENDED.get(operator(node))
        results = mend(stock, node.opset_id.version, *arguments, **opts) if mend else stock(*arguments, **opts)
        results = stored(node.op, results if isinstance(results, tuple) else (results,), graph._has_byte_images)
        is_random = node.op == "Dropout" and results[0] is not arguments[0]
        self.is_random |= is_random
        varies = is_random or (node.op not in ("Shape", "Size") and not varying.isdisjoint(node.inputs))
        if node.op == "NonZero" and varies:
            self._kept.clear()
        return results, varies


def load_onnx(path: str | os.PathLike[str]) -> OnnxModel:
    """An `OnnxRunner` for the file, with its weights on the default device."""
    model = read_onnx(Path(path))
    opsets = {DOMAINS.get(opset.domain): opset.version for opset in model.opset_import}
    with compiling():  # tinygrad compiles as it opens a device
        runner = OnnxModel(model.graph, Path(path), opsets)
    if missing := sorted({operator(node) for node in runner.nodes() if not runner.supports(node)}):
        raise UserError(f"{path} uses operators that tinygrad does not support: {', '.join(missing)}")
    return runner

"""`kind: matmul`."""

from tinygrad import Tensor

from tinysweep.config.workloads import MatmulDef
from tinysweep.graph.bounded import Array
from tinysweep.workloads.built import Built, Inputs


def build(definition: MatmulDef) -> Built:
    inputs, (m, n, k) = Inputs(), definition.mnk
    batch = (definition.batch,) if definition.batch > 1 else ()
    named: dict[str, Tensor] = {}

    def operand(name: str, rows: int, columns: int, dtype: str, transposed: bool) -> tuple[Tensor, Array]:
        tensor, values = inputs.normal(*batch, *((columns, rows) if transposed else (rows, columns)), dtype=dtype)
        named[name] = tensor
        return (tensor.transpose(-1, -2), values.swapaxes(-1, -2)) if transposed else (tensor, values)

    a, a_values = operand("a", m, k, definition.dtype, definition.transpose_a)
    b, b_values = operand("b", k, n, definition.b_dtype or definition.dtype, definition.transpose_b)
    return Built([a @ b], lambda: [a_values @ b_values], named)

"""Reads a product as a linear layer with narrow weights."""

from collections.abc import Collection

from tinysweep.core.linear import FLOAT_FORMATS, FORMATS, ROUNDED_TOGETHER, Linear
from tinysweep.core.problem import Conv, Matmul, Operand
from tinysweep.graph.ast import Ast, is_float
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.match import match


def _linear(ast: Ast, product: Matmul | Conv, formats: dict[int, str]) -> Linear:
    """`formats` has the buffers that may be the weights."""
    if not isinstance(product, Matmul) or product.batch != (1, 1):
        raise Unmatched("it is no product of two matrices")
    order = 1 if product.b.buffer in formats else -1  # of Matmul's m and n

    def turned(operand: Operand) -> Operand:
        return operand.model_copy(update={"strides": operand.strides[2:][::order]})

    (m, n), (x, weight) = (product.m, product.n)[::order], map(turned, (product.a, product.b)[::order])
    if weight.buffer not in formats or weight.strides != (1, product.k) or weight.offset:
        raise Unmatched("its weights are not stored row by row")
    blocks, others = FORMATS[formats[weight.buffer]], (x, *product.extras, *(x.computed.loads if x.computed else ()))
    if product.k % blocks.size or n * product.k // blocks.size * blocks.bytes > ast.buffers[weight.buffer].bytes:
        raise Unmatched("its rows are not whole blocks")
    if any(slot in ast.blocks for slot in (each.buffer for each in others)):
        raise Unmatched("more than its weights are quantised")
    if not weight.constant:
        raise Unmatched("its quantised weights may change: name the model's `inputs`, or promise `frozen`")
    # The reference rounds a whole buffer, group by group.
    in_order = x.strides[1] == 1 and not x.strides[0] % ROUNDED_TOGETHER and not x.offset % ROUNDED_TOGETHER
    is_own = not x.computed and all(extra.buffer != x.buffer for extra in product.extras)
    rounded = x.buffer if weight.buffer in ast.blocks and in_order and is_own else None
    outputs = {
        "rounded": rounded,
        "out": turned(product.out),
        "extras": tuple(map(turned, product.extras)),
        "epilogue": product.epilogue,
    }
    return Linear(m=m, n=n, k=product.k, x=x, weight=weight.buffer, format=formats[weight.buffer], **outputs)


def match_blocks(ast: Ast, constants: Collection[int]) -> Linear:
    """Of an AST with quantised weights, which are not rounded again where it casts them. Raises Unmatched."""
    nodes = list(ast.nodes)
    for place, node in enumerate(ast.nodes):
        if node.op == "CAST" and is_float(node.dtype) and (load := nodes[node.src[0]]).op == "INDEX" and load.arg:
            nodes[place] = load._replace(dtype=node.dtype)
    return _linear(ast, match(Ast(nodes=tuple(nodes), buffers=ast.buffers), constants), ast.blocks)


def match_halves(ast: Ast, product: Matmul | Conv) -> Linear | None:
    """Where the weights are narrower than the activations, as a language model's are."""
    if isinstance(product, Matmul) and product.a.dtype == "float32" and product.b.dtype in FLOAT_FORMATS:
        try:
            return _linear(
                ast, product, {} if product.b.computed else {product.b.buffer: FLOAT_FORMATS[product.b.dtype]}
            )
        except Unmatched:
            return None
    return None

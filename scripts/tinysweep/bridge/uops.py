"""Between tinygrad's UOps and the plain AST."""

from collections.abc import Sequence
from typing import Any

from tinygrad import dtypes
from tinygrad.dtype import AddrSpace, ConstFloat, DType, Invalid
from tinygrad.uop.ops import AxisType, GroupOp, KernelInfo, Ops, ParamArg, UOp

from tinysweep.core.errors import UserError
from tinysweep.graph.ast import INVALID, STRUCTURE, Ast, Buffer, Node

DTYPE_NAMES = (
    *("void", "weakint", "weakfloat", "bool", "float16", "bfloat16", "float32", "float64", "fp8e4m3", "fp8e5m2"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)
NAME_OF: dict[DType, str] = {getattr(dtypes, name): name for name in DTYPE_NAMES}
SUPPORTED = STRUCTURE | {"REDUCE"} | {op.name for op in GroupOp.ALU}


def dtype_name(dtype: DType) -> str:
    if dtype not in NAME_OF:
        raise UserError(f"it uses {dtype}, which tinysweep cannot verify")
    return NAME_OF[dtype]


def _plain_arg(uop: UOp) -> Any:
    match uop.op:
        case Ops.PARAM:
            return uop.arg.slot
        case Ops.RANGE:
            return (*uop.arg[:-1], uop.arg[-1].name)
        case Ops.REDUCE:
            return uop.arg[0].name
        case Ops.CONST:
            return INVALID if uop.arg is Invalid else uop.arg.hex() if isinstance(uop.arg, float) else uop.arg
    return None


def export_ast(sink: UOp, buffers: Sequence[Buffer]) -> Ast:
    places: dict[UOp, int] = {}
    nodes: list[Node] = []
    for uop in sink.toposort():
        if uop.op is Ops.STACK and not uop.src:  # a variable's shape
            continue
        if uop.op is Ops.PARAM and uop.arg.addrspace is AddrSpace.ALU:
            places[uop] = len(nodes)
            nodes.append(Node("VARIABLE", dtype_name(uop.dtype), arg=(int(uop.vmin), int(uop.vmax))))
            continue
        flat = uop.op is not Ops.INDEX or (len(uop.src) == 2 and uop.src[0].op is Ops.PARAM)
        reshaping = uop.op is Ops.BITCAST and uop.dtype.itemsize != uop.src[0].dtype.itemsize
        if uop.op.name not in SUPPORTED or not flat or reshaping:
            raise UserError(
                f"it uses {uop.op.name} in a way that only custom kernels do, which tinysweep cannot verify"
            )
        places[uop] = len(nodes)
        nodes.append(Node(uop.op.name, dtype_name(uop.dtype), tuple(places[s] for s in uop.src), _plain_arg(uop)))
    return Ast(nodes=tuple(nodes), buffers=tuple(buffers))


def _tinygrad_arg(ast: Ast, place: int, device: str) -> Any:
    node: Any = ast.nodes[place]
    match node.op:
        case "PARAM":
            return ParamArg(node.arg, getattr(dtypes, node.dtype), device=device)
        case "RANGE":
            return (*node.arg[:-1], AxisType[node.arg[-1]])
        case "REDUCE":
            return Ops[node.arg], 0
        case "CONST":
            value = ast.constant(place)
            return Invalid if value is None else ConstFloat(value) if isinstance(value, float) else value
        case "CAST" | "BITCAST":
            return getattr(dtypes, node.dtype)
        case "SINK":
            return KernelInfo()
    return None


def import_ast(ast: Ast, device: str) -> UOp:
    uops: list[UOp] = []
    for place, node in enumerate(ast.nodes):
        if node.op == "VARIABLE" and ast.variable:
            uops.append(UOp.variable("variable", *ast.variable, getattr(dtypes, node.dtype), param=True))
            continue
        sources = tuple(uops[source] for source in node.src)
        uops.append(UOp(Ops[node.op], getattr(dtypes, node.dtype), sources, _tinygrad_arg(ast, place, device)))
    return uops[-1]

"""Gathers and scatters as their kernels see them, in any language."""

from collections.abc import Iterable, Sequence

from tinysweep.core.indexed import Gather, Index, IndexedAccess, IndexStep, Scatter
from tinysweep.kernels.family import ELEMENT_TYPES, Defines, body_of

NO_TERMS = Gather(taps=0)


def buffers_of(accesses: Iterable[IndexedAccess]) -> list[int]:
    return list(dict.fromkeys(access.buffer for access in accesses))


def accesses_of(scatter: Scatter) -> tuple[IndexedAccess, ...]:
    return scatter.out, *scatter.value.loads, *(scatter.terms or NO_TERMS).loads


def _whole(index: Index) -> str:
    return index if isinstance(index, str) else f"WHOLE({index})"


def _statement(name: str, step: IndexStep) -> str:
    args = list(map(_whole, step.args))
    if step.op in ("div", "mod"):  # by a literal, which the compiler turns into a product
        args[1] = str(step.args[1])
    table = f"static const int {name}_table[] = {{{', '.join(map(str, step.table))}}}; " if step.table else ""
    return f"{table}const mask {name} = index_{step.op}({', '.join(args + [f'{name}_table'] * bool(table))});"


def _access(name: str, access: IndexedAccess, buffers: Sequence[int]) -> str:
    place = ELEMENT_TYPES[access.dtype], buffers.index(access.buffer), access.size, access.step
    return (
        f"X({name}, {', '.join(map(str, place))}, {_whole(access.address)}, {_whole(access.valid)}, {access.as_bits:d})"
    )


def gather_defines(name: str, gather: Gather, buffers: Sequence[int]) -> Defines:
    index = [_statement(f"x{n}", step) for n, step in enumerate(gather.index)]
    return {
        f"{name}_TAPS": gather.taps,
        f"{name}_CHANNELS": gather.channels,
        f"{name}_GUARD": _whole(gather.guard),
        f"{name}_POSITIONS(X)": " ".join(f"X(p{n}, {_whole(each)})" for n, each in enumerate(gather.positions)),
        f"{name}_INDEX": " ".join(index),
        f"{name}_LOADS(X)": " ".join(_access(f"e{n}", load, buffers) for n, load in enumerate(gather.loads)),
        f"{name}_STEPS": body_of(gather.steps, "e0" if gather.loads else "ZEROS", "result ="),
    }


def parameter_defines(name: str, buffers: Sequence[int]) -> Defines:
    names = [f"buffer{n}" for n in range(len(buffers))]
    parameters = ", ".join(f"void *restrict {each}" for each in names)
    return {f"{name}_PARAMETERS": parameters, f"{name}_BUFFERS": ", ".join(names), f"{name}_COUNT": len(names)}


def scatter_defines(name: str, scatter: Scatter) -> Defines:
    buffers = buffers_of(accesses_of(scatter))
    return {
        **parameter_defines(name, buffers),
        **gather_defines(f"{name}_VALUE", scatter.value, buffers),
        **gather_defines(f"{name}_TERMS", scatter.terms or NO_TERMS, buffers),
        f"{name}_LANES": scatter.lanes,
        f"{name}_OUT(X)": _access("out", scatter.out, buffers),
        f"{name}_FOLD": "op_add" if scatter.fold == "sum" else "op_max",
        f"{name}_START": "ZEROS" if scatter.fold == "sum" else "splat(-OP_INFINITY)",
    }

"""A problem as product.h sees it: batches of rows by columns, over a depth."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod

from tinysweep.core.problem import Fused, Matmul, Operand
from tinysweep.core.program import Limits, Program
from tinysweep.kernels.cpu.source import FLOAT_BYTES, LINE_FLOATS, lanes, source, threaded
from tinysweep.kernels.family import Defines, Params, operand_defines, output_buffers
from tinysweep.kernels.rounding import ceil_div, round_up

Strides = tuple[int, ...]
IN_PLACE, PACKED, PACKED_AHEAD, PACKED_ONCE = range(4)


@dataclass(frozen=True)
class Factor:
    """One side of the product, as in pack.h. The operand's axes are three batch axes, the index and the depth."""

    operand: Operand
    size: int
    line: int = 0
    pitch: int = 0
    taps: tuple[int, ...] = (0,)
    summed: bool = False

    @property
    def step(self) -> int:
        return self.operand.strides[3]

    @property
    def depth_step(self) -> int:
        return self.operand.strides[4]

    @property
    def is_matrix(self) -> bool:
        return not self.line and len(self.taps) == 1

    def defines(self, name: str) -> Defines:
        layout: Defines = {"LINE": self.line, "PITCH": self.pitch, "TAPS": ", ".join(map(str, self.taps))}
        return operand_defines(name, self.operand, "PQRIK") | {f"{name}_{key}": layout[key] for key in layout}


@dataclass(frozen=True)
class Product:
    """`tail` has three batch axes, then the rows (of `a`) and the columns (of `b`)."""

    batch: tuple[int, int, int]
    a: Factor
    b: Factor
    depth: int
    tail: Fused
    own_floats: int = 0  # in each thread's workspace, for `staged_job`

    @property
    def batches(self) -> int:
        return prod(self.batch)

    def is_weight(self, factor: Factor) -> bool:
        """Whether one packed copy serves every batch and every run."""
        moves = any(size > 1 and step for size, step in zip(self.batch, factor.operand.strides, strict=False))
        return factor.operand.constant and not (moves or factor.line or factor.summed)

    def oriented(self, swap: int) -> "Product":
        """The product itself or its transpose, which puts the vector lanes along the other side."""
        if not swap:
            return self
        return replace(self, a=self.b, b=self.a, tail=restrided_tail(self.tail, lambda s: (*s[:3], s[4], s[3])))

    def workspace(self, limits: Limits, params: Params) -> dict[str, int]:
        """The floats in each part of one thread's workspace."""
        mr, nr, kc = params["MR"], params["NV"] * lanes(limits), params["KC"]
        rows = ceil_div(ceil_div(self.a.size, mr), params["ROW_BLOCKS"]) * mr
        columns = ceil_div(ceil_div(self.b.size, nr), params["COLUMN_BLOCKS"]) * nr
        return {
            "A_FLOATS": (params["PACK_A"] == PACKED) * rows * (round_up(kc, LINE_FLOATS) + LINE_FLOATS),
            "B_FLOATS": params["PACK_B"]
            % PACKED_ONCE
            * round_up(params["PANELS"] * (kc * nr + LINE_FLOATS), LINE_FLOATS),
            "SUM_FLOATS": round_up(rows * columns, LINE_FLOATS) if self.depth > kc else 0,
            "OWN_FLOATS": round_up(self.own_floats, LINE_FLOATS),
        }

    def workspace_bytes(self, limits: Limits, params: Params) -> int:
        return max(LINE_FLOATS, sum(self.workspace(limits, params).values())) * limits.units * FLOAT_BYTES

    def defines(self, limits: Limits, params: Params) -> Defines:
        sizes = {"ROWS": self.a.size, "COLUMNS": self.b.size, "DEPTH": self.depth}
        batch = {f"BATCH_{axis}": size for axis, size in zip("PQR", self.batch, strict=True)}
        return {
            **params,
            **sizes,
            **batch,
            **self.workspace(limits, params),
            **self.a.defines("A"),
            **self.b.defines("B"),
        }

    def program(
        self, limits: Limits, params: Params, workspace: int, file: str = "matmul.c", **more: int | str
    ) -> Program:
        """The file is matmul.c, or includes it."""
        factors, scratch = [self.a.operand.buffer, self.b.operand.buffer], [self.workspace_bytes(limits, params)]
        setup, layout, kc, nr = [], "", params["KC"], params["NV"] * lanes(limits)
        panels = (
            round_up(self.a.size, params["MR"]) * (round_up(kc, LINE_FLOATS) + LINE_FLOATS),
            ceil_div(self.b.size, nr) * (kc * nr + LINE_FLOATS),
        )
        for side in (side for side, name in enumerate(("PACK_A", "PACK_B")) if params[name] == PACKED_ONCE):
            setup.append(threaded("pack_once", limits, workspace + 1, factors[side]))
            scratch.append(ceil_div(self.depth, kc) * panels[side] * FLOAT_BYTES)
            factor = (self.a, self.b)[side]
            layout = (
                f"{file} {factor.defines('AB'[side])}, {factor.size}×{self.depth} in {(params['MR'], nr)[side]}×{kc}"
            )
            factors[side] = workspace + 1
        return Program(
            source=source(file, self.tail, limits, {**self.defines(limits, params), **more}),
            setup=tuple(setup),
            launches=(threaded("multiply", limits, *output_buffers(self.tail), *factors, workspace),),
            scratch=tuple(scratch),
            layout=layout,
        )


def restrided(operand: Operand, change: Callable[[Strides], Strides]) -> Operand:
    return operand.model_copy(update={"strides": change(operand.strides)})


def restrided_tail(problem: Fused, change: Callable[[Strides], Strides]) -> Fused:
    extras = tuple(restrided(extra, change) for extra in problem.extras)
    return Fused(out=restrided(problem.out, change), extras=extras, epilogue=problem.epilogue)


def matmul_product(problem: Matmul) -> Product:
    return Product(
        batch=(*problem.batch, 1),
        a=Factor(restrided(problem.a, lambda s: (*s[:2], 0, s[2], s[3])), problem.m),
        b=Factor(restrided(problem.b, lambda s: (*s[:2], 0, s[3], s[2])), problem.n),
        depth=problem.k,
        tail=restrided_tail(problem, lambda s: (*s[:2], 0, *s[2:])),
    )

"""An `Attention` problem as its kernels see it, in any language."""

from tinysweep.core.fused import Attention
from tinysweep.kernels.family import Defines, body_of, loads_of, operand_defines, output_buffers, positions_of


def attention_defines(problem: Attention) -> Defines:
    """SCORE is a function body over `acc` and the names that MASKS(X) and POSITIONS(X) list, as EPILOGUE is."""
    return {
        **{f"BATCH_{axis}": size for axis, size in zip("PQR", problem.batch, strict=True)},
        "QUERIES": problem.queries,
        "KEYS": problem.keys,
        "DEPTH": problem.depth,
        "WIDTH": problem.width,
        "REACH": problem.keys if problem.causal is None else f"({problem.causal})",
        "GROWS": int(bool(problem.growth)),
        **({"LEAST": f"({problem.growth.least})", "MOST": f"({problem.growth.most})"} if problem.growth else {}),
        "ZERO_IF_MASKED": int(problem.zero_if_masked),
        **operand_defines("QUERY", problem.query, "PQRIK"),
        **operand_defines("KEY", problem.key, "PQRIK"),
        **operand_defines("VALUE", problem.value, "PQRIK"),
        "MASKS(X)": loads_of(problem.scores.loads),
        "POSITIONS(X)": positions_of(problem.scores.positions),
        "SCORE": body_of(problem.scores.steps, "acc", "return"),
    }


def attention_buffers(problem: Attention) -> tuple[int, ...]:
    """The output's arguments, then the query, the key, the value, the masks and the variable."""
    read = (*problem.factors.values(), *problem.scores.loads, problem.growth)
    return (*output_buffers(problem), *(each.buffer for each in read if each))

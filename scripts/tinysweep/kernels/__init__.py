"""The parametrised kernels that tinysweep ships: one package per language, with its FAMILIES, and FUSED ones."""

from collections.abc import Sequence
from importlib import import_module

from tinysweep.core.fused import FusedProblem
from tinysweep.core.problem import Conv, Matmul
from tinysweep.core.program import Language, Limits
from tinysweep.kernels.around import with_code_around
from tinysweep.kernels.computed import with_computed_factors
from tinysweep.kernels.family import Declined, Family, Params, in_turns
from tinysweep.kernels.twins import for_twins

PACKAGES: dict[Language, str] = {"c": "cpu", "cuda": "cuda", "opencl": "opencl", "hexagon": "dsp"}
PRODUCTS = ("matmul", "conv", "twins")
AnyProblem = Matmul | Conv | FusedProblem
Choice = tuple[AnyProblem, Family, Params]


def families(language: Language, kind: str = "matmul") -> tuple[Family, ...]:
    """For a kind of problem."""
    if language not in PACKAGES:
        return ()
    package = import_module(f"{__name__}.{PACKAGES[language]}")
    own = package.FAMILIES if kind in PRODUCTS else getattr(package, "FUSED", {}).get(kind, ())
    if not own or kind not in (*PRODUCTS, "attention", "linear"):  # only these have computed factors
        return tuple(own)
    computer = import_module(f"{package.__name__}.compute").COMPUTER
    whole = [with_computed_factors(family, computer) for family in own]
    return tuple(for_twins(each, computer) if kind == "twins" else with_code_around(each) for each in whole)


def offers(problem: AnyProblem, limits: Limits) -> tuple[list[tuple[Family, Params]], list[str]]:
    """The families take turns, so that a short budget still sees the best of each. Also gives why the rest decline."""
    spaces, reasons = [], []
    for family in families(limits.language, problem.kind):
        try:
            spaces.append([(family, params) for params in family.space(problem, limits)])
        except Declined as reason:
            reasons.append(f"{family.name}: {reason}")
    return in_turns(*spaces), reasons


def choices(problems: Sequence[AnyProblem], limits: Limits) -> tuple[dict[str, Choice], list[str]]:
    """The offers for each reading of one kernel in turn, by config. Also gives the last reading's refusals."""
    found = [(problem, *offers(problem, limits)) for problem in problems]
    turns = in_turns(*([(problem, *offer) for offer in own] for problem, own, _ in found))
    named = {
        " ".join([family.name, *(f"{name}={value}" for name, value in params.items())]): (problem, family, params)
        for problem, family, params in turns
    }
    return named, found[-1][2]

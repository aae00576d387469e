"""The parametrised kernels that tinysweep ships: one package per language, each with a tuple of FAMILIES."""

from importlib import import_module

from tinysweep.core.program import Language
from tinysweep.kernels.family import Family

PACKAGES: dict[Language, str] = {"c": "cpu", "cuda": "cuda", "opencl": "opencl"}


def families(language: Language) -> tuple[Family, ...]:
    if language not in PACKAGES:
        return ()
    found: tuple[Family, ...] = import_module(f"{__name__}.{PACKAGES[language]}").FAMILIES
    return found

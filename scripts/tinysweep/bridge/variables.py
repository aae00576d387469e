"""Lets a forked worker have other variables than the process that imported tinygrad for it."""

import os

from tinygrad.codegen.opt import Opt, OptOps, search
from tinygrad.helpers import NOLOCALS, ContextVar, getenv

SWITCHES = ("IMAGE", "FLOAT16", "NOLOCALS", "NUM_CPU_THREADS")  # with DEV, all that differ between devices


def read_again() -> None:
    getenv.cache_clear()  # type: ignore[attr-defined]
    ContextVar._cache["DEV"].value = os.environ.get("DEV", "")
    for name in SWITCHES:
        ContextVar._cache[name].value = int(os.environ.get(name, 0))
    if NOLOCALS:  # the one use that is made of them at import
        search.actions.append(Opt(OptOps.NOLOCALS))

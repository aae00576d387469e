import os

from tinysweep.backend.compilers.c import compile_library
from tinysweep.backend.launchers.cpu import Library


def test_a_library_loads_in_a_python_like_condas(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    library = Library(compile_library("int answer(void) { return 42; }", None))
    assert library.symbols.answer() == 42

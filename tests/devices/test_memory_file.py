import os
import subprocess
import sys

from tinysweep.devices.cpu.compiler import compile_library
from tinysweep.devices.shared_library import SharedLibrary


def test_a_library_loads_in_a_python_like_condas(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    library = SharedLibrary(compile_library("int answer(void) { return 42; }", None))
    assert library.symbols.answer() == 42


def test_libraries_stay_apart_and_close_no_files_after_a_daemon_has_closed_its_descriptors():
    script = """if True:
        import os
        from tinysweep.devices.cpu.compiler import compile_library
        from tinysweep.devices.shared_library import SharedLibrary
        libraries = []
        for number in range(3):
            libraries.append(SharedLibrary(compile_library(f"int answer(void) {{ return {number}; }}", None)))
            os.closerange(3, 1024)
        assert [library.symbols.answer() for library in libraries] == [0, 1, 2]
        own = os.open(os.devnull, os.O_RDONLY)
        libraries.clear()
        os.fstat(own)
    """
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=env, check=True, timeout=120)

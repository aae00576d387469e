"""Lets tinygrad compile in the user's own process, on a machine that has only the wheels that tinysweep brings."""

import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from tinygrad import Context

from tinysweep.backend.compilers.cuda import find_nvrtc
from tinysweep.backend.own_cache import avoid_unwritable_caches
from tinysweep.backend.targets import target_of
from tinysweep.config.devices import DeviceDef


def shared(patches: Callable[[], AbstractContextManager[object]]) -> Callable[[], AbstractContextManager[None]]:
    """Patches that last from their first user to their last, since threads and tasks leave in any order."""
    lock, stack, users = threading.Lock(), ExitStack(), 0

    @contextmanager
    def use() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                stack.enter_context(patches())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    stack.close()

    return use


@shared
@contextmanager
def compilers_mended() -> Iterator[None]:
    """A clang or an NVRTC that tinygrad can find for itself is left alone."""
    avoid_unwritable_caches()
    missing = [] if shutil.which(os.environ.get("CC", "clang")) else ["CPU"]
    with ExitStack() as stack:
        nvrtc = find_nvrtc()
        if nvrtc and "nvidia" in nvrtc.parts:  # from a wheel
            missing.append("CUDA")
            if "NVRTC_PATH" not in os.environ:
                os.environ["NVRTC_PATH"] = str(nvrtc)
                stack.callback(os.environ.pop, "NVRTC_PATH", None)
        for target in missing:
            stack.enter_context(target_of(DeviceDef(target=target)).mended())
        if missing:
            stack.enter_context(Context(PARALLEL=0))  # tinygrad's compile workers would not be mended
        yield

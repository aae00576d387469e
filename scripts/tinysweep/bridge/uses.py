"""Notes which buffers are used while a model is still being built: what follows from them becomes a constant."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import tinygrad.tensor
from tinygrad import Tensor
from tinygrad.uop.ops import Ops, UOp

from tinysweep.bridge.substitution.schedules import written


class Uses:
    def __init__(self) -> None:
        self._buffers: set[bytes] = set()  # by key, so that none is kept alive

    def note(self, uops: Iterable[UOp]) -> None:
        self._buffers |= {uop.key for uop in uops if uop.op is Ops.BUFFER}

    def among(self, tensors: Mapping[str, Tensor]) -> set[str]:
        return {name for name, tensor in tensors.items() if tensor.uop.base.key in self._buffers}


@contextmanager
def noting_uses() -> Iterator[Uses]:
    """A use is a read by a kernel that runs, or by Python."""
    uses, run, read = Uses(), tinygrad.tensor.run_linear, Tensor._buffer

    def note_and_run(linear: UOp, *arguments: Any, **options: Any) -> None:
        for call in linear.src:
            uses.note(UOp.sink(*call.src[1:]).toposort().keys() - set(written(call)))
        run(linear, *arguments, **options)

    def note_and_read(tensor: Tensor) -> Any:
        uses.note(tensor.uop.toposort())
        return read(tensor)

    with patch.object(tinygrad.tensor, "run_linear", note_and_run), patch.object(Tensor, "_buffer", note_and_read):
        yield uses

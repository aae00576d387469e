"""The kernels that a block leaves to tinygrad, and why."""

from collections.abc import Sequence
from dataclasses import dataclass

from tinygrad.uop.ops import AxisType, Ops, ProgramInfo, UOp

from tinysweep.bridge.substitution.schedules import identity


@dataclass
class Miss:
    name: str
    cause: str
    once: bool = False  # so far, only one schedule has had it, and no TinyJit replays it

    @property
    def reason(self) -> str:
        return self.cause + "; it ran only once, as kernels that make weights do" * self.once


def kernel_name(call: UOp) -> str:
    """In tinygrad's style, before any Opts."""
    if isinstance(info := call.src[0].arg, ProgramInfo):
        return str(info.function_name)
    uops = call.src[0].toposort()
    ranges = sorted((u for u in uops if u.op is Ops.RANGE), key=lambda u: (u.arg[-1] is AxisType.REDUCE, u.arg[:-1]))
    return "_".join(["r" if any(uop.op is Ops.REDUCE for uop in uops) else "E", *(r.src[0].render() for r in ranges)])


class Misses:
    def __init__(self) -> None:
        self._known: dict[object, Miss] = {}

    def of_schedule(self, causes: Sequence[tuple[UOp, str]]) -> list[Miss]:
        """A kernel has one Miss for each cause, which learns when a later schedule has that kernel too."""
        keys = [(identity(call), cause) for call, cause in causes]
        for key, (call, cause) in dict(zip(keys, causes, strict=True)).items():
            if key in self._known:
                self._known[key].once = False
            else:
                self._known[key] = Miss(kernel_name(call), cause, once=True)
        return [self._known[key] for key in keys]

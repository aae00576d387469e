"""Follows each operation from the model's node or line that made it to the kernel that it ends up in.

tinygrad's own metadata names no line, and its scheduler drops it. So each UOp gets a label in a table on the side,
which every rewrite hands on. No UOp is changed, and so no AST is.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import tinygrad
from tinygrad import Tensor
from tinygrad.schedule import _unwrap_src
from tinygrad.schedule.rangeify import pm_no_indexing_calls
from tinygrad.tensor import all_tensors
from tinygrad.uop.ops import Ops, RewriteContext, UOp

from tinysweep.bridge.patches import shared

TINYGRAD, BRIDGE = (os.path.dirname(file) + os.sep for file in (tinygrad.__file__, __file__))
WRAPPERS = (TINYGRAD, __file__, contextmanager.__code__.co_filename, "<frozen")

_labels: WeakKeyDictionary[UOp, str] = WeakKeyDictionary()
_node: ContextVar[str] = ContextVar("node", default="")


@contextmanager
def in_node(name: str) -> Iterator[None]:
    """What is made meanwhile comes from this node of a model's file, and not from a line."""
    token = _node.set(name)
    try:
        yield
    finally:
        _node.reset(token)


def _line() -> str:
    """The innermost one outside tinygrad. Its folder is left out, since results get published."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(WRAPPERS):
        frame = frame.f_back
    if frame is None or frame.f_code.co_filename.startswith(BRIDGE):
        return ""
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _mark(uop: UOp, label: str) -> None:
    """And whatever it is made from that has no label yet."""
    pending = [uop]
    while pending:
        if (each := pending.pop()) not in _labels:
            _labels[each] = label
            pending += each.src


def _of_kernel(store: UOp) -> str:
    """Its innermost reduction does most of its work. Without one, its last operation stands for it."""
    own = store.toposort(lambda uop: uop.op is not Ops.AFTER)
    sums = [uop for uop in own if uop.op is Ops.REDUCE]
    values = [uop.src[1] for uop in own if uop.op is Ops.STORE]
    return next(filter(None, map(_labels.get, [*sums, *values, store])), "")


class _Replacements(dict[UOp, UOp]):
    """A rewrite's table of old UOps and new ones. It is filled from the leaves up."""

    def __setitem__(self, old: UOp, new: UOp) -> None:
        super().__setitem__(old, new)
        if new is old:
            return
        if new.op is Ops.CALL and old.op in (Ops.STORE, Ops.END):
            _labels[new] = _of_kernel(old)
        elif (label := _labels.get(old)) is not None:
            _mark(new, label)


class _LastReplacements(_Replacements):
    """Of the last rewrite before the kernels are put in order, which makes each call anew, on bare buffers."""

    def __init__(self, held: list[UOp]) -> None:
        self._held = held

    def __setitem__(self, old: UOp, new: UOp) -> None:
        super().__setitem__(old, new)
        if new.op is Ops.CALL and old in _labels:
            bare = new.src[0].call(*(_unwrap_src(each).buf_uop for each in new.src[1:] if not each.is_bound_var))
            _labels[bare] = _labels[old]
            self._held.append(bare)


def _replacing(stock: Callable[..., UOp], uop: UOp, **changes: Any) -> UOp:
    """A call's variables are bound outside any rewrite."""
    new = stock(uop, **changes)
    if uop.op is Ops.CALL and uop in _labels:
        _labels.setdefault(new, _labels[uop])
    return new


def _wrapped(owner: object, name: str, wrapper: Callable[..., Any]) -> Any:
    stock = getattr(owner, name)
    return patch.object(owner, name, lambda *arguments, **options: wrapper(stock, *arguments, **options))


def _scheduling(stock: Callable[..., tuple[UOp, Any]], *tensors: Tensor) -> tuple[UOp, Any]:
    held: list[UOp] = []

    def rewriting(start: Callable[..., None], context: RewriteContext, *arguments: Any) -> None:
        start(context, *arguments)
        context.replace = _LastReplacements(held) if context.pm is pm_no_indexing_calls else _Replacements()

    # Only methods can be patched for a while: a pattern's function keeps the globals that it first saw.
    with _wrapped(RewriteContext, "__init__", rewriting), _wrapped(UOp, "replace", _replacing):
        linear, variables = stock(*tensors)
    # Equal UOps are one object, so a later layer of the same shape would find this one's labels on its own.
    alive = (tensor.uop for reference in list(all_tensors) if (tensor := reference()) is not None)
    kept = {uop: _labels[uop] for uop in (*UOp.sink(*alive).toposort(), *linear.src) if uop in _labels}
    _labels.clear()
    _labels.update(kept)
    return linear, variables


def _applying(stock: Callable[..., Tensor], *arguments: Any, **options: Any) -> Tensor:
    result = stock(*arguments, **options)
    _mark(result.uop, _node.get() or _line())
    return result


def _wrapping(stock: Callable[..., None], tensor: Tensor, *arguments: Any, **options: Any) -> None:
    """Gradients and custom kernels reach their Tensors this way."""
    stock(tensor, *arguments, **options)
    _mark(tensor.uop, _node.get() or _line())


@shared
@contextmanager
def following_sources() -> Iterator[None]:
    """Tensors must be both made and scheduled within this, with SCACHE=0: a cached schedule has no labels."""
    with ExitStack() as stack:
        for name, wrapper in (("_apply_uop", _applying), ("__init__", _wrapping), ("linear_with_vars", _scheduling)):
            stack.enter_context(_wrapped(Tensor, name, wrapper))
        stack.callback(_labels.clear)
        yield


def source_of(call: UOp) -> str:
    """Of a call in the latest schedule."""
    return _labels.get(call, "")

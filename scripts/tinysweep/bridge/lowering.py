"""Applies Opts to a kernel's AST and renders it, through tinygrad's own passes."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from tinygrad import dtypes
from tinygrad.codegen import do_to_program
from tinygrad.codegen.opt import KernelOptError, OptOps
from tinygrad.codegen.opt import Opt as TinygradOpt
from tinygrad.codegen.opt.heuristic import hand_coded_optimizations
from tinygrad.codegen.opt.postrange import Scheduler
from tinygrad.codegen.opt.search import get_kernel_actions
from tinygrad.codegen.simplify import pm_flatten_range, pm_load_collapse, pm_simplify_ranges, pm_split_ranges
from tinygrad.device import Compiler
from tinygrad.helpers import NOLOCALS
from tinygrad.uop.ops import AxisType, GroupOp, Ops, UOp, graph_rewrite
from tinygrad.uop.symbolic import sym

from tinysweep.bridge.images import pm_skip_padding, signature
from tinysweep.bridge.renderers import renderer_of
from tinysweep.bridge.staging import stage_local, stride
from tinysweep.bridge.uops import export_ast, import_ast
from tinysweep.config.devices import DeviceDef
from tinysweep.core.candidate import Axis, Invalid, Tiling
from tinysweep.core.opts import ALL_THREADS, Opt, Opts
from tinysweep.core.program import Launch, Limits, Program
from tinysweep.graph.ast import Ast
from tinysweep.graph.blocks import with_blocks_named

ENTRY = "kernel_"  # one name for all, so that equal code is equal text
SERIES, POLYNOMIAL = {Ops.EXP2, Ops.LOG2, Ops.SIN}, 25  # the instructions that these take where the target lacks them


class Lowered(NamedTuple):
    program: Program
    opts: Opts  # as they were applied


def _plain(opt: TinygradOpt) -> Opt:
    arguments = opt.arg if isinstance(opt.arg, tuple) else (opt.arg,)
    return Opt(opt.op.name, tuple(number for number in (opt.axis, *arguments) if number is not None))


def maths_of(ast: Ast) -> Ast:
    """The form that is matched and evaluated. A look-up, which tinygrad schedules as a one-hot sum, is one load."""
    sink = graph_rewrite(import_ast(ast, "CPU"), pm_load_collapse + pm_skip_padding)
    return with_blocks_named(export_ast(sink, ast.buffers))


def _over_whole_grid(sink: UOp) -> UOp:
    """A launch's size is fixed, so an axis of the grid that follows from the variable is masked at its longest."""
    for axis in (uop for uop in sink.toposort() if uop.op is Ops.RANGE and uop.arg[-1] is AxisType.GLOBAL):
        if (size := axis.src[0]).variables():
            whole = UOp.range(int(size.vmax), *axis.arg)
            accesses = (u for u in sink.toposort() if u.op is Ops.INDEX and axis in u.backward_slice)
            inside = axis < size
            masked = {u: u.src[0].index(u.src[1].get_idx().valid(u.src[1].get_valid() & inside)) for u in accesses}
            sink = sink.substitute(masked).substitute({axis: whole})
    return sink


def _loading_variable(sink: UOp, ast: Ast) -> UOp:
    """Kept within its range, which tinygrad's simplifications rely on."""
    for variable in sink.variables():
        value = UOp.param(len(ast.buffers) - 1, dtypes.int32, (1,)).index(UOp.const(0))
        sink = sink.substitute({variable: value.cast(variable.dtype).minimum(variable.vmax).maximum(variable.vmin)})
    return sink


def program_of(lowered: UOp) -> Program:
    """tinygrad's rendered PROGRAM as plain data."""
    info, (args, images) = lowered.arg, signature(lowered)
    launch = Launch(
        entry=info.function_name,
        args=args,
        images=images,
        global_size=info.global_size,
        local_size=info.local_size,
        call="thread" if info.runtimevars else "once",
    )
    return Program(source=lowered.src[2].arg, launches=(launch,))


class Lowerer:
    def __init__(self, device: DeviceDef, limits: Limits) -> None:
        self._renderer = renderer_of(device, limits)
        self._renderer.compiler = Compiler()  # only the source is wanted
        self._start = lru_cache(maxsize=8)(self._unoptimised)

    def _unoptimised(self, ast: Ast) -> Scheduler:
        """The passes at the top of `full_rewrite_to_sink`, which give the shape that Opts see."""
        sink = graph_rewrite(import_ast(ast, self._renderer.target.device), pm_load_collapse)
        sink = graph_rewrite(sink, pm_split_ranges + pm_flatten_range, ctx={})
        sink = graph_rewrite(sink, sym + pm_flatten_range)
        sink = graph_rewrite(sink, pm_flatten_range + pm_simplify_ranges, ctx={})
        scheduler = Scheduler(sink, self._renderer)
        scheduler.convert_loop_to_global()
        return Scheduler(_over_whole_grid(scheduler.ast), self._renderer) if ast.variable else scheduler

    def _apply(self, scheduler: Scheduler, opt: Opt) -> None:
        axis, *arguments = (*opt.numbers,) or (None,)
        if arguments == [ALL_THREADS]:
            if not self._renderer.has_threads or self._renderer.global_max is None:
                raise KernelOptError("target does not support threads")
            size = scheduler.full_shape[int(axis or 0)]
            arguments = [max(count for count in range(1, self._renderer.global_max[0] + 1) if size % count == 0)]
            if arguments == [1]:
                return
        argument: Any = tuple(arguments) if opt.op == "TC" else next(iter(arguments), None)
        if isinstance(axis, int) and axis < 0:
            raise KernelOptError("axes count from 0")
        scheduler.apply_opt(TinygradOpt(OptOps[opt.op], None if axis is None else int(axis), argument))

    def _optimised(self, ast: Ast, opts: Opts | None) -> Scheduler:
        scheduler = self._start(ast).copy()
        if opts is None:
            return hand_coded_optimizations(scheduler)
        for opt in opts:
            shape = scheduler.full_shape
            try:
                self._apply(scheduler, opt)
            except Exception as error:  # not only KernelOptError: an amount of 1 is a KeyError, PADTO 0 a division
                cause = str(error) if isinstance(error, KernelOptError) else f"{type(error).__name__} {error}"
                raise Invalid(f"{opt} does not apply to the shape {shape}: {cause or 'no such axis'}") from None
        return scheduler

    def lower(self, ast: Ast, tiling: Tiling) -> Lowered:
        """Raises Invalid where tinygrad will not take the Opts, however it says so."""
        scheduler = self._optimised(ast, tiling.opts)
        if NOLOCALS and not scheduler.dont_use_locals:
            with suppress(KernelOptError):  # a list that uses work-groups keeps them
                scheduler.apply_opt(TinygradOpt(OptOps.NOLOCALS))
        try:
            sink = _loading_variable(scheduler.get_optimized_ast(name_override=ENTRY), ast)
            if tiling.staged:
                sink = stage_local(sink, self._renderer.shared_max)
            lowered = do_to_program(sink.replace(arg=replace(sink.arg, applied_opts=())), self._renderer)
        except KernelOptError as error:
            raise Invalid(str(error)) from None
        except Exception as error:
            if not tiling.opts:
                raise
            raise Invalid(f"tinygrad cannot lower it: {type(error).__name__} {error}") from None
        if tiling.most_uops and len(lowered.src[1].src) >= tiling.most_uops:
            raise Invalid(f"it has {len(lowered.src[1].src)} operations, and the limit is {tiling.most_uops}")
        return Lowered(program_of(lowered), tuple(map(_plain, scheduler.applied_opts)))

    def axes(self, ast: Ast, opts: Opts = ()) -> tuple[Axis, ...]:
        """In the order in which Opts number them."""
        scheduler = self._optimised(ast, opts)
        accesses = [index for index in scheduler.bufs if index.src[0].op is Ops.PARAM]
        stores = {uop.src[0] for uop in scheduler.ast.toposort() if uop.op is Ops.STORE}
        accesses.sort(key=lambda index: index not in stores)
        kinds, work = {AxisType.WEAK: "LOOP"}, self._work(scheduler.ast)
        return tuple(
            Axis(
                size=int(axis.vmax) + 1,
                type=kinds.get(axis.arg[-1], axis.arg[-1].name),
                strides=tuple(max(1, stride(index, axis)) if _uses(index, axis) else 0 for index in accesses),
                masked=any(axis in index.src[1].get_valid().backward_slice_with_self for index in accesses),
                work=tuple(count * (axis in ranges) for ranges, count in work.items()),
            )
            for axis in scheduler.rngs
        )

    def _work(self, sink: UOp) -> Counter[frozenset[UOp]]:
        """Roughly how many instructions the data pass through, by the axes that they vary along."""
        work, data = Counter[frozenset[UOp]](), set[UOp]()
        for uop in sink.toposort():
            if uop.op is Ops.INDEX or data.intersection(uop.src):
                data.add(uop)
            if uop in data and uop.op is Ops.REDUCE:
                work[frozenset(uop.src[0].ranges)] += uop.src[0].op is not Ops.MUL  # or it is fused
            elif uop in data and uop.op in GroupOp.ALU:
                work[frozenset(uop.ranges)] += POLYNOMIAL if uop.op in SERIES - set(self._renderer.code_for_op) else 1
        return work

    def beam_moves(self, ast: Ast, opts: Opts) -> list[Opts]:
        """The lists that tinygrad's BEAM tries after this one."""
        moves = get_kernel_actions(self._optimised(ast, opts), include_0=False).values()
        return [tuple(map(_plain, move.applied_opts)) for move in moves]


def _uses(index: UOp, axis: UOp) -> bool:
    return axis in index.src[1].get_idx().backward_slice_with_self

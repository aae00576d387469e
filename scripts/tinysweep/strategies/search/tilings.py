"""Whole tilings of a kernel: how each axis is split, and the Opt list that says so."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from random import Random

from tinysweep.candidate import Axis
from tinysweep.opts import ALL_THREADS, Opts
from tinysweep.program import Limits
from tinysweep.strategies.splitting import Splitting

MOST_UPCAST, MOST_UNROLL = 16, 32  # in one Opt: tinygrad's limits
MOST_REGISTERS = 128  # outputs that one thread keeps
MOST_BODY = 512  # upcast × unroll: lowering takes seconds beyond this
MOST_TEAM = 256  # along one axis
VECTOR = 4  # tinygrad's widest load
GROUP_BYTES = 32 << 10
FLAGS = ("blocked", "top", "staged")


@dataclass(frozen=True)
class Plan:
    """For each axis, the part that one thread unrolls (UPCAST or UNROLL) and the part shared by a work-group
    (LOCAL or GROUP). `lead` is the axis whose threads are neighbours, or on a CPU the one that is threaded."""

    own: tuple[int, ...]
    team: tuple[int, ...]
    lead: int | None = None
    blocked: bool = False  # a thread's elements are all neighbours, rather than dealt out in vectors
    top: bool = False  # GROUPTOP rather than GROUP
    staged: bool = False


@cache
def divisors(size: int, most: int) -> tuple[int, ...]:
    return tuple(factor for factor in range(1, min(size, most) + 1) if size % factor == 0)


def _pieces(amount: int) -> list[int]:
    """Amounts of at most MOST_UPCAST that multiply to `amount`. There are none if it has a larger prime factor."""
    piece = divisors(amount, MOST_UPCAST)[-1]
    if piece == 1:
        return []
    rest = _pieces(amount // piece)
    return [piece, *rest] if piece * prod(rest) == amount else []


@dataclass(frozen=True)
class Space:
    """The tilings that can follow `base`, such as a tensor-core Opt. `axes` are the kernel's after it."""

    base: Opts
    axes: tuple[Axis, ...]
    limits: Limits

    @property
    def outputs(self) -> list[int]:
        return [place for place, axis in enumerate(self.axes) if axis.type in ("GLOBAL", "LOOP")]

    @property
    def sums(self) -> list[int]:
        return [place for place, axis in enumerate(self.axes) if axis.type == "REDUCE"]

    @property
    def has_teams(self) -> bool:
        return self.limits.local_threads > 0

    @property
    def tensor_cores(self) -> bool:
        return any(opt.op == "TC" for opt in self.base)

    def fixed(self, *types: str) -> int:
        return prod(axis.size for axis in self.axes if axis.type in types)

    def own_choices(self, place: int) -> tuple[int, ...]:
        size = self.axes[place].size
        if place in self.sums:
            return divisors(size, MOST_UNROLL)
        return tuple(f for f in divisors(size, 64) if f == 1 or _pieces(f)) if place in self.outputs else (1,)

    def team_choices(self, place: int, own: int) -> tuple[int, ...]:
        shared = self.axes[place].type == "GLOBAL" or (place in self.sums and not self.tensor_cores)
        return divisors(self.axes[place].size // own, MOST_TEAM) if self.has_teams and shared else (1,)

    def fits(self, plan: Plan) -> bool:
        registers = prod(plan.own[place] for place in self.outputs)
        threads = prod(plan.team) * self.fixed("WARP", "LOCAL")
        grouped = [place for place in self.sums if plan.team[place] > 1]
        if any(axis.size % (own * team) for axis, own, team in zip(self.axes, plan.own, plan.team, strict=True)):
            return False
        if plan.staged and (grouped or self.tensor_cores or threads == 1 or all(plan.own[p] == 1 for p in self.sums)):
            return False
        return (
            registers * self.fixed("UPCAST") <= MOST_REGISTERS * (2 if self.tensor_cores else 1)
            and prod(plan.own) <= MOST_BODY // (8 if self.tensor_cores else 1)
            and threads <= max(1, min(self.limits.local_threads, 1024))
            and (not grouped or threads * registers * 4 <= GROUP_BYTES)
        )

    def plain(self) -> Plan:
        return Plan((1,) * len(self.axes), (1,) * len(self.axes))

    def _leads(self, plan: Plan) -> list[int | None]:
        if self.has_teams:
            return [place for place, team in enumerate(plan.team) if team > 1] or [None]
        spare = [place for place in self.outputs if self.axes[place].size > plan.own[place]]
        return [*spare, None] if self.limits.units > 1 else [None]

    def draw(self, rng: Random) -> Plan:
        """Most axes are left alone or split by a little, as in tilings that work."""

        def pick(choices: tuple[int, ...], bias: float) -> int:
            return rng.choices(choices, [factor**-bias * (1 + (factor & factor - 1 == 0)) for factor in choices])[0]

        while True:
            bias = rng.uniform(0, 1.2)
            own = tuple(pick(self.own_choices(place), bias) for place in range(len(self.axes)))
            summed = rng.random() < 0.4
            team = tuple(
                pick(self.team_choices(place, factor), bias / 2) if summed or place not in self.sums else 1
                for place, factor in enumerate(own)
            )
            plan = Plan(own, team, **{flag: self.has_teams and rng.random() < 0.25 for flag in FLAGS})
            if self.fits(plan := replace(plan, lead=rng.choice(self._leads(plan)))):
                return plan

    def _steps(self, plan: Plan) -> Iterator[Plan]:
        def with_factor(factors: tuple[int, ...], place: int, factor: int) -> tuple[int, ...]:
            return (*factors[:place], factor, *factors[place + 1 :])

        def near(choices: tuple[int, ...], factor: int) -> set[int]:
            below, above = [c for c in choices if c < factor], [c for c in choices if c > factor]
            return {*below[-2:], *above[:2], *below[:1], *above[-1:]}

        for place, (own, team) in enumerate(zip(plan.own, plan.team, strict=True)):
            for factor in sorted(near(self.own_choices(place), own)):
                changed = replace(plan, own=with_factor(plan.own, place, factor))
                yield changed
                if team > 1 and own * team % factor == 0:  # the same tile, shared out differently
                    yield replace(changed, team=with_factor(plan.team, place, own * team // factor))
            for factor in sorted(near(self.team_choices(place, own), team)):
                yield replace(plan, team=with_factor(plan.team, place, factor))
        yield from (replace(plan, lead=lead) for lead in self._leads(plan))
        for flag in FLAGS if self.has_teams else ():
            yield replace(plan, **{flag: not getattr(plan, flag)})  # type: ignore[arg-type]

    def neighbour(self, plan: Plan, rng: Random) -> Plan:
        """One step away, or two, since a tile often has to shrink on one axis to grow on another."""
        for _ in range(20):
            moved = plan
            for _ in range(rng.choice((1, 1, 2))):
                moved = rng.choice(list(self._steps(moved)))
            if self.fits(moved):
                return moved
        return plan

    def team_order(self, plan: Plan) -> list[int]:
        shared = [place for place, team in enumerate(plan.team) if team > 1]
        return sorted(shared, key=lambda place: (place != plan.lead, -place))

    def vector(self, plan: Plan, place: int) -> int:
        """How many of a thread's own elements along an axis are neighbours."""
        if plan.blocked or plan.team[place] == 1 or place in self.sums:
            return plan.own[place]
        return divisors(plan.own[place], VECTOR)[-1] if 1 in self.axes[place].strides else plan.own[place]

    def opts(self, plan: Plan) -> Opts:
        splitting = Splitting([axis.size for axis in self.axes], [axis.type for axis in self.axes])
        split = splitting.split
        order = self.outputs[::-1]
        for place in order:
            for amount in _pieces(self.vector(plan, place)):
                split("UPCAST", place, amount)
        for place in self.sums[::-1]:
            if plan.own[place] > 1:
                split("UNROLL", place, plan.own[place])
        for place in self.team_order(plan):
            split("LOCAL" if place not in self.sums else "GROUPTOP" if plan.top else "GROUP", place, plan.team[place])
        for place in order:
            for amount in _pieces(plan.own[place] // self.vector(plan, place)):
                split("UPCAST", place, amount)
        if not self.has_teams and plan.lead is not None and splitting.left[plan.lead] > 1:
            split("THREAD", plan.lead, ALL_THREADS)
        return (*self.base, *splitting.opts)

    def read(self, opts: Opts) -> Plan | None:
        """The nearest plan to an Opt list, which may be another kernel's."""
        if opts[: len(self.base)] != self.base:
            return None
        own, team, lead = [1] * len(self.axes), [1] * len(self.axes), None
        splitting = Splitting([axis.size for axis in self.axes], [axis.type for axis in self.axes])
        for opt in opts[len(self.base) :]:
            if opt.op in ("TC", "PADTO", "SWAP", "NOLOCALS"):
                return None
            if (place := splitting.place(opt.op, int(opt.numbers[0]))) is None:
                return None
            if opt.op not in ("UPCAST", "UNROLL") and lead is None:
                lead = place
            if opt.op != "THREAD":
                left = splitting.left[place]
                splitting.split(opt.op, place, amount := divisors(left, int(opt.numbers[1]) or left)[-1])
                (own if opt.op in ("UPCAST", "UNROLL") else team)[place] *= amount
        plan = Plan(tuple(own), tuple(team), lead, top=any(opt.op == "GROUPTOP" for opt in opts))
        return plan if self.fits(plan) else None

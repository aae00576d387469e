"""Whole tilings of a kernel: how each axis is split, and the Opt list that says so. They are handled many at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from tinysweep.core.candidate import Axis, Tiling
from tinysweep.core.opts import ALL_THREADS, Opt, Opts
from tinysweep.core.program import Limits
from tinysweep.strategies.splitting import Splitting

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Floats = NDArray[Any]  # or counts, or truths, as factors
MOST_UPCAST, MOST_UNROLL = 16, 32  # in one Opt: tinygrad's limits
MOST_KEPT = 128  # outputs that one thread keeps
MOST_BODY = 512  # upcast × unroll: lowering takes seconds beyond this
MOST_TEAM = 512  # along one axis
VECTOR = 4  # tinygrad's widest load
GROUP_BYTES = 32 << 10
NO_LEAD = -1
# After each axis's two factors, a design has these columns.
LEAD = -5  # the axis whose threads are neighbours, or on a CPU the one that is threaded
BLOCKED = -4  # a thread's elements are all neighbours, rather than dealt out in vectors
TOP = -3  # GROUPTOP rather than GROUP
STAGED = -2
SWAPPED = -1  # the grid's first and last axes change places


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


def _pick(log_odds: Floats, rng: Generator) -> Ints:
    """One column for each row."""
    odds = np.exp(log_odds).cumsum(1)
    picked: Ints = (odds < rng.random((len(odds), 1)) * odds[:, -1:]).sum(1)
    return picked


@dataclass(frozen=True)
class Space:
    """The tilings that can follow `base`, such as a tensor-core Opt. `axes` are the kernel's after it.

    A design is a row of integers. For each axis it has `own`, the part that one thread unrolls (UPCAST or UNROLL),
    then for each `team`, the part that a work-group shares (LOCAL or GROUP), then the columns from LEAD on.
    """

    base: Opts
    axes: tuple[Axis, ...]
    limits: Limits

    def places(self, *types: str) -> list[int]:
        return [place for place, axis in enumerate(self.axes) if axis.type in types]

    @cached_property
    def outputs(self) -> list[int]:
        return self.places("GLOBAL", "LOOP")

    @cached_property
    def sums(self) -> list[int]:
        return self.places("REDUCE")

    @cached_property
    def sizes(self) -> Ints:
        return np.array([axis.size for axis in self.axes], np.int64)

    @cached_property
    def strides(self) -> Ints:
        """A row for each access, outputs first."""
        return np.array([axis.strides for axis in self.axes], np.int64).T

    @cached_property
    def work(self) -> Ints:
        """A row for each group of operations."""
        return np.array([axis.work for axis in self.axes], np.int64).T

    def is_masked(self, strides: Ints) -> bool:
        """Whether this access is the padded one."""
        return bool(self.masked.any() and (strides[self.masked] > 0).all())

    def written(self, designs: Ints) -> Floats:
        """For each design and group, the instructions in one thread's unrolled code."""
        copies = np.where(self.work > 0, self.own(designs)[:, None], 1).prod(2, dtype=float)
        written: Floats = copies * self.work.max(1, initial=0)
        return written

    def in_sum(self, rows: Ints) -> Bools:
        """Which of these accesses or groups lie inside the sum's loops."""
        return np.asarray(rows[..., self.sums + self.places("UNROLL")].any(-1))

    @cached_property
    def masked(self) -> Bools:
        return np.array([axis.masked for axis in self.axes])

    @property
    def has_teams(self) -> bool:
        return self.limits.local_threads > 0

    def starts_with(self, op: str) -> bool:
        return any(opt.op == op for opt in self.base)

    def own(self, designs: Ints) -> Ints:
        return designs[..., : len(self.axes)]

    def team(self, designs: Ints) -> Ints:
        return designs[..., len(self.axes) : LEAD]

    @cached_property
    def _splits(self) -> list[Ints]:
        """Each axis's choices of `own` and `team`. An axis that `base` made has only the one that it is."""

        def choices(axis: Axis) -> Sequence[tuple[int, int]]:
            if axis.type not in ("GLOBAL", "LOOP", "REDUCE"):
                return [(axis.size, 1) if axis.type in ("UPCAST", "UNROLL") else (1, axis.size)]
            summed = axis.type == "REDUCE"
            owns = divisors(axis.size, MOST_UNROLL if summed else MOST_KEPT)
            shared = self.has_teams and (axis.type == "GLOBAL" or (summed and not self.starts_with("TC")))
            return [
                (own, team)
                for own in owns
                if summed or own == 1 or _pieces(own)
                for team in divisors(axis.size // own, MOST_TEAM if shared else 1)
            ]

        return [np.array(choices(axis), np.int64) for axis in self.axes]

    def body(self, designs: Ints) -> Ints:
        """How many times the kernel's arithmetic is written out. A tensor-core instruction counts once."""
        body: Ints = self.own(designs)[:, self.outputs + self.sums].prod(1)
        return body

    def kept(self, designs: Ints) -> Ints:
        kept: Ints = self.own(designs)[:, self.outputs + self.places("UPCAST")].prod(1)
        return kept

    def runs(self, designs: Ints) -> Ints:
        """How many of a thread's own elements along each axis are neighbours."""
        own = self.own(designs)
        dealt = (self.team(designs) > 1) & (designs[:, [BLOCKED]] == 0) & (self.strides == 1).any(0)
        dealt[:, self.sums] = False
        return np.where(dealt & (own > VECTOR), np.where(own % VECTOR, np.where(own % 3, 2 - own % 2, 3), VECTOR), own)

    def _usable(self, designs: Ints, rng: Generator) -> Ints:
        """Those that fit the device, each once. A choice that changes no code is cleared."""
        own, team, cores = self.own(designs), self.team(designs), self.starts_with("TC")
        threads, kept, grouped = team.prod(1, dtype=float), self.kept(designs), (team[:, self.sums] > 1).any(1)
        fits = (kept <= MOST_KEPT * (2 if cores else 1)) & (self.body(designs) <= MOST_BODY // (8 if cores else 1))
        fits &= (threads <= np.clip(self.limits.local_threads, 1, 1024)) & (own.prod(1, dtype=float) < 1e6)
        fits &= ~grouped | (threads * kept * 4 <= GROUP_BYTES)
        left = (self.sizes > own * team)[:, self.outputs]
        dealt = designs.copy()
        dealt[:, BLOCKED] = 0
        designs[:, BLOCKED] &= (self.runs(dealt) != own).any(1)
        designs[:, TOP] &= grouped
        designs[:, STAGED] &= ~grouped & (threads > 1) & (own[:, self.sums] > 1).any(1) & (not cores)
        designs[:, SWAPPED] &= (left.sum(1) > 1) & (self.places("GLOBAL") == self.outputs)
        leads = np.zeros((len(designs), len(self.axes) + 1), bool)  # the last column is NO_LEAD
        if self.has_teams:
            leads[:, self.outputs + self.sums] = team[:, self.outputs + self.sums] > 1
        elif self.limits.units > 1:
            leads[:, self.outputs] = left & (self.threads(designs)[:, self.outputs] > 1)
        leads[:, NO_LEAD] = ~leads.any(1) | (not self.has_teams)
        other = _pick(np.where(leads, 0, -np.inf), rng)
        lead = np.where(leads[np.arange(len(designs)), designs[:, LEAD]], designs[:, LEAD], other)
        designs[:, LEAD] = np.where(lead == len(self.axes), NO_LEAD, lead)
        return distinct(designs[fits])

    def threads(self, designs: Ints) -> Ints:
        """How many a CPU would use, were it to share out each axis."""
        counts = np.arange(1, self.limits.units + 1)
        most: Ints = np.where((self.sizes // self.own(designs))[..., None] % counts, 1, counts).max(-1)
        return most

    def plain(self) -> Ints:
        """The one design that splits nothing."""
        return np.array([[*np.array([splits[0] for splits in self._splits]).T.flat, NO_LEAD, 0, 0, 0, 0]], np.int64)

    def draw(self, count: int, rng: Generator) -> Ints:
        """At most `count`. Most axes are left alone or split by a little, as in tilings that work."""
        designs = np.zeros((count, 2 * len(self.axes) - LEAD), np.int64)
        bias, grouped = rng.uniform(0.1, 1.3, (count, 1)), rng.random((count, 1)) < 0.5
        for place, splits in enumerate(self._splits):
            own, team = np.log(splits.T)
            odds = np.log1p((splits & splits - 1 == 0).sum(1)) - bias * (own + team / 2)
            odds = np.where(~grouped & (team > 0) & (place in self.sums), -np.inf, odds)
            self.own(designs)[:, place], self.team(designs)[:, place] = splits[_pick(odds, rng)].T
        designs[:, LEAD] = rng.integers(NO_LEAD, len(self.axes), count)
        designs[:, BLOCKED:] = rng.random((count, -BLOCKED)) < 0.2
        return self._usable(designs, rng)

    def neighbours(self, parents: Ints, count: int, rng: Generator) -> Ints:
        """At most `count`. Often two axes change, since a tile has to shrink on one to grow on another."""
        designs = parents[rng.integers(0, len(parents), count)]
        for place, splits in enumerate(self._splits):
            moved = np.flatnonzero(rng.random(count) < min(0.6, 1.4 / max(1, len(self.outputs + self.sums))))
            now = designs[moved][:, [place, len(self.axes) + place]]
            distance = np.abs(np.log2(now)[:, None] - np.log2(splits)).sum(2)
            designs[moved[:, None], [place, len(self.axes) + place]] = splits[_pick(-1.2 * distance, rng)]
        designs[:, LEAD] = np.where(
            rng.random(count) < 0.2, rng.integers(NO_LEAD, len(self.axes), count), designs[:, LEAD]
        )
        designs[:, BLOCKED:] ^= rng.random((count, -BLOCKED)) < 0.12
        return self._usable(designs, rng)

    def team_ranks(self, designs: Ints) -> Ints:
        """The axes in the order of a work-group's threads, the fastest first."""
        places = np.arange(len(self.axes))
        keys = np.where(places == designs[:, [LEAD]], -len(places), -places)
        made = self.places("WARP", "LOCAL")
        keys[:, made] = np.arange(len(made)) - 3 * len(places)
        return np.argsort(keys, 1)

    def tiling(self, design: Ints) -> Tiling:
        own, team, runs = (row.tolist() for row in (self.own(design), self.team(design), self.runs(design[None])[0]))
        splitting = Splitting(self.sizes.tolist(), [axis.type for axis in self.axes])
        split = splitting.split
        for place in self.outputs[::-1]:
            for amount in _pieces(runs[place]):
                split("UPCAST", place, amount)
        for place in self.sums[::-1]:
            if own[place] > 1:
                split("UNROLL", place, own[place])
        for place in self.team_ranks(design[None])[0].tolist():
            if team[place] > 1 and place in self.outputs + self.sums:
                split("LOCAL" if place in self.outputs else "GROUPTOP" if design[TOP] else "GROUP", place, team[place])
        for place in self.outputs[::-1]:
            for amount in _pieces(own[place] // runs[place]):
                split("UPCAST", place, amount)
        if not self.has_teams and design[LEAD] != NO_LEAD:
            split("THREAD", int(design[LEAD]), ALL_THREADS)
        swap = [Opt("SWAP", (0, len(splitting.open("SWAP")) - 1))] if design[SWAPPED] else []
        return Tiling((*self.base, *splitting.opts, *swap), bool(design[STAGED]))

    def read(self, tiling: Tiling, rng: Generator) -> Ints:
        """The nearest design to an Opt list, which may be another kernel's; or none."""
        [design] = designs = self.plain()
        opts = tiling.opts or ()
        splitting = Splitting(self.sizes.tolist(), [axis.type for axis in self.axes])
        if opts[: len(self.base)] != self.base:
            return designs[:0]
        design[BLOCKED], design[STAGED] = True, tiling.staged
        for opt in opts[len(self.base) :]:
            if opt.op == "NOLOCALS" or (opt.op == "SWAP" and opt is opts[-1]):
                design[SWAPPED] = opt.op == "SWAP"
                continue
            if opt.op in ("TC", "PADTO", "SWAP") or (place := splitting.place(opt.op, int(opt.numbers[0]))) is None:
                return designs[:0]
            unrolled = opt.op in ("UPCAST", "UNROLL")
            design[LEAD] = place if design[LEAD] == NO_LEAD and not unrolled else design[LEAD]
            design[TOP] |= opt.op == "GROUPTOP"
            design[BLOCKED] &= not (opt.op == "UPCAST" and self.team(design)[place] > 1)
            if opt.op != "THREAD":
                left = splitting.left[place]
                splitting.split(opt.op, place, amount := divisors(left, int(opt.numbers[1]) or left)[-1])
                (self.own(design) if unrolled else self.team(design))[place] *= amount
        pairs = zip(self._splits, self.own(design), self.team(design), strict=True)
        return self._usable(designs, rng) if all([own, team] in s.tolist() for s, own, team in pairs) else designs[:0]


def distinct(designs: Ints) -> Ints:
    """In their order."""
    rows = np.ascontiguousarray(designs).view(f"V{designs.shape[1] * designs.itemsize}")
    return designs[np.sort(np.unique(rows.ravel(), return_index=True)[1])]

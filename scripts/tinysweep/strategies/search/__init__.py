"""`kind: search`: a seeded search over whole tilings in tinygrad's Opt space.

It starts from the default, from similar kernels' winners and from the tilings that a rough model likes best.
From then on most proposals are neighbours of the fastest so far. `method: random` draws blindly, as a baseline.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import exp, prod
from random import Random

from tinysweep.candidate import Candidate, Tiling
from tinysweep.config.strategies import SearchDef
from tinysweep.measure.bench import Bench
from tinysweep.measure.verdict import cost
from tinysweep.opts import Opt, Opts, expand, opts_text, says_staged
from tinysweep.records import DEFAULT
from tinysweep.strategies.search.guess import guess_cycles
from tinysweep.strategies.search.tilings import Plan, Space, divisors

Point = tuple[Space, Plan]
POOL = 1500  # tilings that are drawn and ranked by the model
PARENTS, BROOD = 4, 6  # a proposal is the likeliest of BROOD neighbours of one of the PARENTS fastest
FRESH = 0.25  # the share of proposals that come from the pool
DOUBT = 0.25  # the spread of the noise on the model's logarithm, since it is often wrong
LOWERING_BODY = 600  # a body of this size must promise twice the speed, for it takes so long to lower
PATIENCE, PROGRESS = 400, 0.99  # it ends after this many candidates without such a step


def _bases(bench: Bench) -> Iterator[Opts]:
    """What has to come before a tiling: nothing, tensor cores, another order of the grid, or a padded output axis."""
    yield ()
    axes = bench.axes() or ()
    grid = [place for place, axis in enumerate(axes) if axis.type == "GLOBAL"]
    if bench.limits.local_threads:
        yield from ((Opt("TC", (choice, -1, 2, 1)),) for choice in range(3))
    if len(grid) > 1:
        yield (Opt("SWAP", (grid[0], grid[-1])),)
    # Summed axes are never padded: tinygrad miscompiles that.
    for place, axis in enumerate(axes):
        if axis.type in ("GLOBAL", "LOOP") and axis.size > 8 and divisors(axis.size, 8)[-1] < 3:
            yield from ((Opt("PADTO", (place, multiple)),) for multiple in ((4, 32) if axis.size > 96 else (3, 4)))


class _Search:
    def __init__(self, definition: SearchDef, bench: Bench) -> None:
        self._bench, self._rng = bench, Random(definition.seed)
        self._spaces = [Space(base, axes, bench.limits) for base in _bases(bench) if (axes := bench.axes(base))]
        self._tried: set[str] = set()
        self._timed: list[tuple[float, Point]] = []
        self._pools: list[list[Point]] = []

    def _promise(self, point: Point) -> float:
        lowering = 1 + prod(point[1].own) / LOWERING_BODY
        return guess_cycles(*point) * lowering * exp(self._rng.gauss(0, DOUBT))

    @staticmethod
    def _text(point: Point) -> str:
        return opts_text(point[0].opts(point[1]), point[1].staged)

    def _known_good(self) -> Iterator[Point]:
        kernel, default = self._bench.kernel, self._bench.setting.default
        similar = [(other, row) for other, row in self._bench.setting.earlier if other.axis_types == kernel.axis_types]
        similar.sort(key=lambda pair: sum(a != b for a, b in zip(pair[0].shape, kernel.shape, strict=True)))
        texts = [row.config for _, row in similar[:2]] + (
            [default.detail] if default and default.status == "ok" else []
        )
        for text in texts:
            [(opts, _)] = expand([text])
            for space in self._spaces:
                if (plan := space.read(opts)) and space.fits(plan := replace(plan, staged=says_staged([text]))):
                    yield space, plan

    def _fresh(self) -> Point | None:
        """The model does not compare across bases, so each has a ranking of its own, and the usual ones go oftener."""
        if not self._pools:
            for space in self._spaces:
                plans = dict.fromkeys(space.draw(self._rng) for _ in range(POOL // (4 if space.base else 1)))
                self._pools.append(sorted(((space, plan) for plan in plans), key=self._promise, reverse=True))
        pools = [pool for pool in self._pools if pool]
        weights = [6 if pool[0][0].tensor_cores or not pool[0][0].base else 1 for pool in pools]
        return self._rng.choices(pools, weights)[0].pop() if pools else None

    def _child(self) -> Point | None:
        parents = self._timed[:PARENTS]
        [(_, (space, plan))] = self._rng.choices(parents, [(parents[0][0] / time_us) ** 8 for time_us, _ in parents])
        brood = [(space, space.neighbour(plan, self._rng)) for _ in range(BROOD)]
        return min((point for point in brood if self._text(point) not in self._tried), key=self._promise, default=None)

    def proposals(self, guided: bool) -> Iterator[Point]:
        """Ends when it can think of nothing new."""
        misses = 0
        starts = list(self._known_good()) if guided else []
        while misses < PATIENCE and self._spaces:
            if not guided:
                point: Point | None = (space := self._rng.choice(self._spaces)), space.draw(self._rng)
            elif starts and self._tried:
                point = starts.pop(0)
            else:
                point = self._child() if len(self._timed) >= PARENTS and self._rng.random() > FRESH else self._fresh()
            misses += 1
            if point and self._text(point) not in self._tried:
                self._tried.add(self._text(point))
                misses = 0
                yield point

    def run(self, guided: bool) -> None:
        proposals, default = self.proposals(guided), self._bench.setting.default
        record_us, idle = float("inf"), 0
        while idle < PATIENCE and (
            turn := [point for _, point in zip(range(self._bench.width), proposals, strict=False)]
        ):
            rows = self._bench.measure(Candidate(self._text(p), Tiling(p[0].opts(p[1]), p[1].staged)) for p in turn)
            for point, row in zip(turn, rows, strict=True):
                time_us = cost(default if default and row.detail.endswith(f" as {DEFAULT}") else row)
                if time_us < float("inf"):
                    self._timed.append((time_us, point))
                record_us, idle = (time_us, 0) if time_us < record_us * PROGRESS else (record_us, idle + 1)
            self._timed = sorted(self._timed, key=lambda pair: pair[0])[:PARENTS]


def run(definition: SearchDef, bench: Bench) -> None:
    _Search(definition, bench).run(definition.method == "guided")

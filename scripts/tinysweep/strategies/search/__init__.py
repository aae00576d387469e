"""`kind: search`: a seeded search over whole tilings in tinygrad's Opt space.

Each turn it ranks thousands of tilings by what it believes of them, and tries the likeliest few. At first it prefers
those that are quick to lower. It reads the clock only from its rows, so an interrupted search proposes the same again.

A model of the device guesses each tiling's time, and a Gaussian process learns where that guess is wrong. The first
turn also tries its winners on the two most similar kernels. It never pads a summed axis, which tinygrad miscompiles.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from tinysweep.config.strategies import SearchDef
from tinysweep.core.candidate import Candidate, Tiling
from tinysweep.core.opts import Opt, Opts, expand, opts_text, says_staged
from tinysweep.core.records import DEFAULT
from tinysweep.measure.sweeper import Sweeper
from tinysweep.measure.timing.verdict import cost
from tinysweep.strategies.search.belief import Belief, Described
from tinysweep.strategies.search.tilings import LEAD, Floats, Ints, Space, distinct, divisors

Point = tuple[int, Ints]  # which space, and a design in it
DRAWS, CLIMBS, PARENTS = 1500, 2, 30  # fresh draws; rounds of neighbours of the most promising; how many those are
SHORTLIST = 150
LEADERS = 2  # on a CPU, only so many tiles are tried again with their threads on another axis
BOLDNESS = 0.5  # the share of its doubt that it acts on
THRIFT, THRIFT_S = 0.3, 2.5  # the weight of the logarithm of a try's cost, and the time that halves it
RUN_S = 0.02  # to check and time a candidate
BUILD_SHARE = 0.6  # of the time that is left: a build this long must promise e times the speed
SPREAD = 0.45  # of the time's logarithm: how far a survey strays from what is expected to be fast
PATIENCE, PROGRESS = 400, 0.99  # it ends after this many candidates without such a step


def _bases(sweeper: Sweeper) -> Iterator[Opts]:
    """What may come before a tiling: tensor cores, or a padded output axis."""
    if sweeper.limits.local_threads and sweeper.kernel.problem:
        yield from ((Opt("TC", (choice, -1, 2, 1)),) for choice in range(3))
    # Summed axes are never padded: tinygrad miscompiles that.
    for place, (size, kind) in enumerate(zip(sweeper.kernel.shape, sweeper.kernel.axis_types, strict=True)):
        if kind in ("GLOBAL", "LOOP") and size > 8 and divisors(size, 8)[-1] < 3:
            yield from ((Opt("PADTO", (place, multiple)),) for multiple in ((4, 32) if size > 96 else (3, 4)))


def _joined(parts: Sequence[Described]) -> Described:
    return Described(*map(np.concatenate, zip(*parts, strict=True)))


class _Search:
    def __init__(self, sweeper: Sweeper, spaces: Sequence[Space], seed: int) -> None:
        self._sweeper, self._spaces, self._rng = sweeper, spaces, np.random.default_rng(seed)
        self._belief = Belief(spaces)
        self._tried: set[tuple[int, bytes]] = set()
        self._tiles: set[tuple[int, bytes]] = set()
        self._timed: list[tuple[float, Point]] = []
        self._promising = [space.plain()[:0] for space in spaces]
        self._spent_s = 0.0

    def _describe(self, points: Sequence[Point]) -> Described:
        whiches, designs = np.array([which for which, _ in points]), [design for _, design in points]
        groups = {which: np.flatnonzero(whiches == which) for which in np.unique(whiches).tolist()}
        parts = [self._belief.describe(which, np.array([designs[i] for i in group])) for which, group in groups.items()]
        order = np.argsort(np.concatenate(list(groups.values())))
        return Described(*(column[order] for column in _joined(parts)))

    def _read(self, text: str) -> Iterator[Point]:
        [(opts, _)] = expand([text])
        for which, space in enumerate(self._spaces):
            yield from ((which, design) for design in space.read(Tiling(opts, says_staged([text])), self._rng))

    def _hear(self, points: Sequence[Point], times_us: Sequence[float]) -> None:
        self._timed = sorted([*self._timed, *zip(times_us, points, strict=True)], key=lambda pair: pair[0])[:PARENTS]
        self._belief.learn(self._describe(points), np.array(times_us))

    def start(self) -> list[Point]:
        """Learns from the default, and gives the winners of the most similar kernels."""
        kernel, default = self._sweeper.kernel, self._sweeper.setting.default
        if default and default.status == "ok" and (points := list(self._read(default.detail))[:1]):
            self._hear(points, [cost(default)])
        similar = [
            (other, row) for other, row in self._sweeper.setting.earlier if other.axis_types == kernel.axis_types
        ]
        similar.sort(key=lambda pair: np.abs(np.log(pair[0].shape) - np.log(kernel.shape)).sum())
        return [point for _, row in similar[:2] for point in self._read(row.config)]

    def _tile(self, point: Point) -> tuple[int, bytes]:
        which, design = point
        return which, (design if self._spaces[which].has_teams else design[:LEAD]).tobytes()

    def _fresh(self, which: int, designs: Ints) -> Ints:
        done = self._tiles - {self._tile(point) for _, point in self._timed[:LEADERS]}
        new = [
            (which, design.tobytes()) not in self._tried and self._tile((which, design)) not in done
            for design in designs
        ]
        return designs[new] if len(designs) else designs

    def _price(self, described: Described) -> Floats:
        seconds = described.build_s / self._sweeper.builders + RUN_S
        price: Floats = THRIFT / (1 + self._spent_s / THRIFT_S) * np.log(seconds)
        left_s = max((self._sweeper.setting.seconds or np.inf) - self._spent_s, RUN_S)
        return price + (described.build_s / (BUILD_SHARE * left_s)) ** 4

    def _shortlist(self) -> list[Point]:
        found: list[tuple[float, Point]] = []
        for which, space in enumerate(self._spaces):
            count = DRAWS // (4 if space.starts_with("PADTO") else 1)
            fastest = [design[None] for _, (other, design) in self._timed[:8] if other == which]
            designs, scores = self._promising[which], np.zeros(0)
            for climb in range(1 + (1 if self._spent_s else CLIMBS)):
                parents = np.concatenate([designs[:PARENTS], *fastest * 4])
                near = climb and len(parents)
                more = space.neighbours(parents, count, self._rng) if near else space.draw(count, self._rng)
                if len(designs := self._fresh(which, distinct(np.concatenate([designs, more])))):
                    described = self._belief.describe(which, designs)
                    scores = self._belief.expected(described) + self._price(described)
                    # The noise keeps the list from filling with one tiling's near twins.
                    best = np.argsort(scores + self._rng.normal(0, self._belief.noise, len(scores)))[:SHORTLIST]
                    designs, scores = designs[best], scores[best]
            self._promising[which] = designs
            found += [(score, (which, design)) for score, design in zip(scores, designs, strict=False)]
        return [point for _, point in sorted(found, key=lambda pair: pair[0])[:SHORTLIST]]

    def survey(self, count: int) -> list[Point]:
        """For fitting the models: what a guided search would try, and twice as many long shots."""
        if not (points := self.random(DRAWS)):
            return []
        described = self._describe(points)
        scores = self._belief.expected(described) + self._price(described) + SPREAD * np.log(described.build_s)
        order = np.argsort(scores - self._rng.gumbel(0, SPREAD, len(points)))
        return [points[place] for place in order[: count - count // 3]] + self.guided(max(1, count // 3))

    def guided(self, count: int) -> list[Point]:
        if not (points := self._shortlist()):
            return []
        points = list({self._tile(point): point for point in points[::-1]}.values())[::-1]
        described, chosen = self._describe(points), list[int]()
        for times in self._belief.imagine(described, min(count, len(points)), BOLDNESS, self._rng):
            times[chosen] = np.inf
            chosen.append(int(np.argmin(times + self._price(described))))
        return [points[place] for place in chosen]

    def random(self, count: int) -> list[Point]:
        drawn = (self._fresh(which, space.draw(DRAWS, self._rng))[:count] for which, space in enumerate(self._spaces))
        points = [(which, design) for which, designs in enumerate(drawn) for design in designs]
        return [points[place] for place in self._rng.permutation(len(points))[:count]]

    def turn(self, points: Sequence[Point]) -> list[float]:
        """The slowest to build go first, so that the builders end together."""
        points = list({(which, design.tobytes()): (which, design) for which, design in points}.values())
        build_s, default = self._describe(points).build_s, self._sweeper.setting.default
        points = [points[place] for place in np.argsort(-build_s, kind="stable")]
        self._tried |= {(which, design.tobytes()) for which, design in points}
        self._tiles |= set(map(self._tile, points))
        tilings = [self._spaces[which].tiling(design) for which, design in points]
        rows = self._sweeper.measure(
            Candidate(opts_text(tiling.opts or (), tiling.staged), tiling) for tiling in tilings
        )
        times_us = [cost(default if default and row.detail.endswith(f" as {DEFAULT}") else row) for row in rows]
        self._spent_s = max(row.elapsed_s or 0 for row in rows)
        self._hear(points, times_us)
        return times_us


def run(definition: SearchDef, sweeper: Sweeper) -> None:
    spaces = [Space(base, axes, sweeper.limits) for base in [(), *_bases(sweeper)] if (axes := sweeper.axes(base))]
    if not spaces:
        return
    with threadpool_limits(1):  # a pool that spins would disturb the timing
        search = _Search(sweeper, spaces, definition.seed)
        known = search.start() if definition.method == "guided" else []
        record_us, idle, count = float("inf"), 0, sweeper.builders
        while idle < PATIENCE and (points := known + getattr(search, definition.method)(count)):
            for time_us in search.turn(points):
                record_us, idle = (time_us, 0) if time_us < record_us * PROGRESS else (record_us, idle + 1)
            known, count = [], min(count + sweeper.builders, sweeper.width)

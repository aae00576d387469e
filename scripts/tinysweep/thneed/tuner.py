"""Searches each launch's local size, on the data that the launch really gets.

  1. A launch is left alone if it takes local memory, or its source uses local or group ids, barriers or a required
     work-group size. Without a source, only a launch with no local size of its own is tried.
  2. Its present size, the driver's choice and every size that thneed's original search tries are timed. Then come the
     other sizes that divide the grid, nearest to the best first.
  3. The best four, the original search's best, the present size and the driver's choice must each reproduce its results
     bit for bit. They are timed in interleaved rounds. On a tie within 2%, a size that is spelt out may be kept.

The original search gives a 2-D launch (min(max, x), 1), and tries up to 60 sizes on a 3-D one.
"""

import time
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tinysweep.core.errors import UserError
from tinysweep.devices.launcher import Bytes
from tinysweep.devices.opencl import work_groups
from tinysweep.devices.opencl.driver import device_us, kernel_limit
from tinysweep.measure.workers.worker import deadline
from tinysweep.thneed.header import RecordedLaunch
from tinysweep.thneed.player import Bound, Group, Player, Setup, seeded_player
from tinysweep.thneed.recording import Recording

SCREENING_LAUNCHES, FINALISTS = 3, 4
FEWEST_ROUNDS, MOST_ROUNDS, FINAL_SHARE = 5, 51, 0.2
TIE = 1.02
State = dict[bytes, Bytes]


class Tuned(NamedTuple):
    """One launch. The times are medians from the same interleaved rounds."""

    launch: RecordedLaunch  # as it is now
    left_alone: str | None = None  # why
    time_us: float | None = None
    before_us: float | None = None  # as the file had it
    driver_us: float | None = None  # with no local size
    original_us: float | None = None  # with the pick of thneed's own search
    tried: int = 0
    cut_short: bool = False


class Tuner:
    def __init__(self, recording: Recording, setup: Setup, inputs: Mapping[str, ArrayLike], seconds: float) -> None:
        self._recording, self._setup, self._inputs, self._seconds = recording, setup, inputs, seconds
        self._player = seeded_player(recording, setup, inputs)
        self._searched: dict[RecordedLaunch, Tuned] = {}

    def _times(self, bound: Bound, groups: Sequence[Group]) -> list[float]:
        with deadline(f"running {bound.launch.name}", len(groups)):
            events = [self._player.enqueue(bound, group)[0] for group in groups]
            self._player.queue.finish()
        return list(map(device_us, events))

    def _result(self, bound: Bound, group: Group, start: State) -> State:
        for id, data in start.items():
            self._player.memory.write(id, data)
        self._times(bound, [group])
        return {id: self._player.memory.read(id) for id in start}

    def _search(self, bound: Bound, start: State, expected: State) -> Tuned:
        device, grid = self._player.device, bound.launch.grid
        theirs = work_groups.original(grid, device.max_work_group_size)
        most = kernel_limit(bound.kernel, "WORK_GROUP_SIZE")
        dividing = work_groups.dividing(grid, most, device.max_work_item_sizes)
        waiting = [group for group in dividing if group not in theirs]
        times: dict[Group, float] = {}

        def screen(group: Group) -> None:
            try:
                first = self._times(bound, [group])
            except UserError:  # the driver refuses this size
                return
            hopeless = first[0] > 1e3 + 3 * min(times.values(), default=first[0])
            times[group] = min(first if hopeless else first + self._times(bound, [group] * SCREENING_LAUNCHES))

        for group in dict.fromkeys([bound.group, None, *theirs]):
            screen(group)
        ending = time.monotonic() + self._seconds * (1 - FINAL_SHARE)
        while waiting and time.monotonic() < ending:
            best = min(filter(None, times), key=times.__getitem__, default=None)
            group, *waiting = work_groups.nearest_first(waiting, best)
            screen(group)

        ranked = sorted(filter(None, times), key=times.__getitem__)
        original = next((group for group in ranked if group in theirs), None)
        finalists = [
            group for group in dict.fromkeys([bound.group, None, original, *ranked[:FINALISTS]]) if group in times
        ]
        if not all(_same(self._result(bound, group, start), expected) for group in finalists):
            return Tuned(bound.launch, "its results change with its local size")
        medians = self._final(bound, finalists)
        # Another player may take all ones literally, so a tie goes to a size that is spelt out.
        spelt = min(filter(None, medians), key=medians.__getitem__, default=None)
        loses = None in medians and medians[spelt] > medians[None] * (1 if original is None else TIE)
        winner = None if loses else spelt
        return Tuned(
            bound.launch.in_groups_of(winner),
            time_us=medians[winner],
            before_us=medians[bound.group],
            driver_us=medians.get(None),
            original_us=medians.get(original),
            tried=len(times),
            cut_short=bool(waiting),
        )

    def _final(self, bound: Bound, groups: Sequence[Group]) -> dict[Group, float]:
        samples: dict[Group, list[float]] = {group: [] for group in groups}
        ending = time.monotonic() + self._seconds * FINAL_SHARE
        for turn in range(MOST_ROUNDS):
            order = [*groups[turn % len(groups) :], *groups[: turn % len(groups)]]
            for group, time_us in zip(order, self._times(bound, order), strict=True):
                samples[group].append(time_us)
            if turn + 1 >= FEWEST_ROUNDS and time.monotonic() > ending:
                break
        return {group: median(times) for group, times in samples.items()}

    def _tune(self, bound: Bound) -> Tuned:
        """Leaves the memory as one launch would."""
        if reason := self._player.tie(bound):
            self._times(bound, [bound.group])
            return Tuned(bound.launch, reason)
        start = {id: self._player.memory.read(id) for id in self._recording.taken_by(bound.launch)}
        expected = self._result(bound, bound.group, start)
        scalars = tuple(arg for arg in bound.launch.args if arg not in start)
        twin = bound.launch.model_copy(update={"args": scalars})
        if twin not in self._searched:
            self._searched[twin] = self._search(bound, start, expected)
        found = self._searched[twin]
        self._result(bound, bound.group, start)
        return found._replace(launch=bound.launch.in_groups_of(found.launch.group))

    def run(self) -> tuple[Recording, list[Tuned]]:
        rows = [self._tune(bound) for bound in self._player.bound]
        tuned = self._recording.launching(row.launch for row in rows)
        check_unchanged(self._player, seeded_player(tuned, self._setup, self._inputs))
        return tuned, rows


def check_unchanged(played: Player, tuned: Player) -> None:
    tuned.play()
    for place, port in enumerate(tuned.recording.outputs):
        if not np.array_equal(tuned.memory.read(port.buffer_id), played.memory.read(port.buffer_id)):
            raise UserError(f"output {place} is not the same after tuning, so nothing was written")


def _same(found: State, expected: State) -> bool:
    return all(np.array_equal(found[id], data) for id, data in expected.items())

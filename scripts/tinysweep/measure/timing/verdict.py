"""Who wins a kernel."""

from collections.abc import Sequence
from typing import NamedTuple

from tinysweep.core.records import DEFAULT, PARTS, Entry, Measurement
from tinysweep.core.stats import is_faster
from tinysweep.devices.launcher import INSTRUCTIONS_PER_US


class Verdict(NamedTuple):
    winner: int | None
    relaxed_winner: int | None
    unfrozen_winner: int | None
    ties: tuple[int, ...]


def cost(measurement: Measurement) -> float:
    """What a search ranks by: the time, or else an estimate or a simulator's count, or else last."""
    counted = (measurement.instructions or 0) / INSTRUCTIONS_PER_US
    return measurement.time_us or measurement.estimate_us or counted or float("inf")


def judge(entries: Sequence[Entry], resolution: float) -> Verdict:
    """The fastest that can be told from the default, or else the default. A region's default is its parts."""
    rows = {place: entry.measurement for place, entry in enumerate(entries) if entry.measurement.status == "ok"}
    plain = [place for place, row in rows.items() if row.arithmetic == "plain"]

    def beats(one: int, other: int) -> bool:
        if rows[one].instructions:  # exact, so any gain counts
            return cost(rows[one]) < cost(rows[other])
        return is_faster(rows[one].samples_us, rows[other].samples_us, resolution)

    def handicap(place: int) -> float:
        """Timed alone, weights stay in the cache. In a model they do not, and only packed ones are fetched ahead."""
        return 1 if entries[place].program.setup or rows[place].instructions else 1 + 2 * resolution

    def best(places: Sequence[int], holder: int | None) -> int | None:
        challengers = [place for place in places if holder is None or beats(place, holder)]
        return min(challengers, key=lambda place: cost(rows[place]) * handicap(place), default=holder)

    usual = next((place for place in plain if entries[place].strategy in (DEFAULT, PARTS)), None)
    winner, unfrozen = best(plain, usual), best([p for p in plain if not entries[p].program.setup], usual)
    ties = () if winner is None else tuple(place for place in plain if place != winner and not beats(winner, place))
    return Verdict(winner, best([place for place in rows if place not in plain], winner), unfrozen, ties)

"""The summary that is printed at the end of a run. It reads only two tables, so that it starts at once."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from tinysweep.analysis import caveats
from tinysweep.analysis.spreadsheet import read_csv
from tinysweep.core import digits
from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths
from tinysweep.core.records import NEAREST
from tinysweep.core.text import aligned, one_line, shorten

HEADINGS = ("workload", "default", "tuned", "peer", "vs default", "vs peer", "", "")
LARGEST = 3


def _cost(time_us: str, instructions: str = "", status: str = "") -> str:
    if time_us:
        return digits.duration(float(time_us))
    return f"{int(instructions):,} instr." if instructions else status or "-"


def _marks(row: Mapping[str, str]) -> str:
    flags = f"{row['flags']} {row['default_flags']} {row['peer_flags']}".split()
    found = "".join(caveats.FLAGS[flag] for flag in caveats.FLAGS if flag in flags)
    other_types = caveats.OTHER_TYPES * row["peer_detail"].startswith(NEAREST)
    return caveats.GAINING * (row["gaining"] == "True") + found + other_types + caveats.SYMBOLIC * bool(row["symbolic"])


def _line(row: Mapping[str, str]) -> tuple[str, ...]:
    return (
        row["workload"],
        _cost(row["default_us"], row["default_instructions"], row["default_status"]),
        _cost(row["time_us"], row["instructions"], row["status"]),
        _cost(row["peer_us"]),
        *(digits.times(float(row[name])) if row[name] else "-" for name in ("speedup_vs_default", "speedup_vs_peer")),
        _marks(row),
        shorten(row["peer"], 40),
    )


def _absences(rows: Sequence[Mapping[str, str]]) -> list[str]:
    workloads: dict[str, list[str]] = {}
    for row in (row for row in rows if row["absent_peers"]):
        workloads.setdefault(row["absent_peers"], []).append(row["workload"])
    return ["  " + one_line(f"absent peers of {', '.join(names)}: {peers}") for peers, names in workloads.items()]


def _largest_parts(regions: Sequence[Mapping[str, str]]) -> list[str]:
    """Of one workload's time, by the model's own names."""
    alike: dict[str, list[Mapping[str, str]]] = {}
    for row in (row for row in regions if row["time_us"]):
        alike.setdefault(row["same_as"], []).append(row)
    times = {key: sum(float(row["time_us"]) for row in rows) for key, rows in alike.items()}
    lines = []
    for key in sorted(times, key=times.__getitem__, reverse=True)[:LARGEST] if len(times) > LARGEST else ():
        first, *more = alike[key]
        name = shorten(first["source"] or first["name"], 70) + f", and {len(more)} like it" * bool(more)
        lines.append("  " + one_line(f"{times[key] / sum(times.values()):.0%} of {first['workload']} is in {name}"))
    return lines


def summary_text(results: Path) -> str:
    path = Paths(results).tables / "summary.csv"
    text = []
    try:
        rows, regions = read_csv(path), read_csv(path.with_name("regions.csv"))
        for (device, hardware), group in groupby(rows, key=lambda row: (row["device"], row["hardware"])):
            own = list(group)
            text += [one_line(f"{device}: {hardware}"), *aligned([HEADINGS, *map(_line, own)], right=range(1, 6))]
            text += _absences(own)
            if len(own) == 1:  # with several workloads, the report has them
                text += _largest_parts([row for row in regions if row["device"] == device])
            text += ["  " + one_line(f"in {r['workload']}, {r['declined']}") for r in own if r["declined"]]
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from None
    except (KeyError, ValueError):
        raise UserError(f"{path} is damaged: delete it, and run again to write it anew") from None
    return "\n".join(filter(None, [*text, caveats.explain(map(_marks, rows))])) or "Nothing was measured."

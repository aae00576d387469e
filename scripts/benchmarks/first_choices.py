"""Each first choice's speed over its swept winner's, from the final rounds of a run of first_choices.yaml."""

import sys
from pathlib import Path
from statistics import geometric_mean

import pandas as pd


def main(out: str) -> None:
    rows = pd.read_csv(Path(out, "tables/measurements.csv"))
    rows = rows.query("stage == 'timing' and status == 'ok' and arithmetic == 'plain'")
    for device, own in rows.groupby("device"):
        times = own.pivot_table("time_us", ["kernel", "kernel_name"], "strategy", aggfunc="min")[["first", "swept"]]
        speed = times.min(axis="columns") / times["first"]
        print(times.assign(speed=speed).round(2))
        print(f"{device}: geometric mean {geometric_mean(speed):.2f} of {len(speed)}, and at worst {speed.min():.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])

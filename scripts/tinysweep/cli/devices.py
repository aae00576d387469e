"""`tinysweep devices`."""

import argparse
from collections.abc import Sequence

from tinysweep.cli.printing import print_table
from tinysweep.cli.selection import add_config_options, chosen_settings
from tinysweep.pipeline.discovery import discover, why_not_auto


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tinysweep devices", description="Shows what works here, and what to install.")
    add_config_options(parser)
    devices = chosen_settings(parser.parse_args(arguments)).device_defs
    rows = []
    for name, found in discover({name: device for name, device in devices.items() if not device.slurm}).items():
        if isinstance(found, str):
            rows.append((name, "missing", found))
        else:
            picked = devices[name].auto and why_not_auto(devices[name], found) is None
            about = f"{found.hardware}; {found.driver}; {found.compiler}"
            rows.append((name, "works" if picked else "works if named", about))
    rows += [(name, "on a cluster", "its probe will say what it is") for name in devices if devices[name].slurm]
    print_table(("device", "state", "detail"), rows)
    return 0

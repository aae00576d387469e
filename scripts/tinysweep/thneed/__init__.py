"""Recorded OpenCL runs in the thneed format: `save`, `run`, `tune` and `info`. Only saving needs tinygrad."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from tinysweep.thneed.isolation import in_worker
from tinysweep.thneed.listing import describe
from tinysweep.thneed.player import Played, Player, Setup
from tinysweep.thneed.recording import Recording
from tinysweep.thneed.tuner import Tuned

__all__ = ["Played", "Player", "Recording", "Setup", "Tuned", "info", "run", "save", "tune"]
Inputs = Mapping[str, ArrayLike] | None


def save(
    workload: str,
    output: Path | str,
    device: str | None = None,
    configfiles: Sequence[Path | str] = (),
    out: Path | str | None = None,
    winners: bool = True,
) -> list[str]:
    """Records a workload, with the winners in the results folder `out` if it has any. Gives notes on what it did."""
    from tinysweep.pipeline.recording import save_workload

    return save_workload(workload, Path(output), device, list(map(Path, configfiles)), out, winners)


def run(path: Path | str, inputs: Inputs = None, setup: Setup | None = None, warm: bool = False) -> Played:
    """Plays a file once. With `warm`, the times are those of a second play."""
    played: Played = in_worker(Path(path), setup or Setup(), "play", dict(inputs or {}), warm)
    return played


def tune(
    path: Path | str, output: Path | str, inputs: Inputs = None, setup: Setup | None = None, seconds: float = 5
) -> list[Tuned]:
    """Writes a copy with the fastest local sizes. `seconds` is for each distinct launch."""
    recording, rows = in_worker(Path(path), setup or Setup(), "tune", dict(inputs or {}), seconds)
    recording.save(Path(output))
    return list(rows)


def info(path: Path | str) -> str:
    """Lists a file's contents, and runs none of its code."""
    return describe(Recording.load(Path(path)))

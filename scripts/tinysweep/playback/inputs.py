"""What a recording is played on: arrays from an .npz file, and seeded values for the rest."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tinysweep.errors import UserError
from tinysweep.graph.bounded import Array
from tinysweep.playback.header import Input
from tinysweep.playback.player import Player, Setup
from tinysweep.playback.recording import Recording


def read_arrays(path: Path | None) -> dict[str, Array]:
    if path is None:
        return {}
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise UserError(f"{path} is not an .npz file of numbers: write it with numpy.savez") from None


def _unnamed_inputs(recording: Recording) -> list[Input]:
    """What has no data, and no kernel writes."""
    taken = [recording.taken_by(launch) for launch in recording.header.kernels]
    roots = {id: recording.behind(each) or each for id, each in recording.objects.items()}
    filled = {roots[ids[0]].id for ids in taken if ids} | {roots[id].id for id in recording.data}
    read = dict.fromkeys(id for ids in taken for id in ids if roots[id].id not in filled)
    return [Input(name="", buffer_id=id, size=recording.objects[id].size) for id in read]


def seeded_player(recording: Recording, setup: Setup, inputs: Mapping[str, ArrayLike]) -> Player:
    """Zeros would hide a wrong result, so floating inputs that were not given are seeded N(0,1)."""
    player, rng = Player(recording, setup), np.random.default_rng(0)
    for port in _unnamed_inputs(recording) if recording.header.inputs is None else recording.header.inputs:
        dtype, shape = player.layout(port)
        if dtype.kind == "f" and port.buffer_id not in recording.data:
            player.memory.write(port.buffer_id, rng.standard_normal(shape).astype(dtype).ravel().view(np.uint8))
    player.feed(inputs)
    return player

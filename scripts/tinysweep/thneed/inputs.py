"""What a recording is played on: the arrays that were given, and seeded values for the rest."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from tinysweep.thneed.header import InputPort
from tinysweep.thneed.player import Player, Setup
from tinysweep.thneed.recording import Recording


def _unnamed_inputs(recording: Recording) -> list[InputPort]:
    """What has no data, and no kernel writes."""
    taken = [recording.taken_by(launch) for launch in recording.header.kernels]
    roots = {id: recording.behind(each) or each for id, each in recording.objects.items()}
    filled = {roots[ids[0]].id for ids in taken if ids} | {roots[id].id for id in recording.data}
    read = dict.fromkeys(id for ids in taken for id in ids if roots[id].id not in filled)
    return [InputPort(name="", buffer_id=id, size=recording.objects[id].size) for id in read]


def seeded_player(recording: Recording, setup: Setup, inputs: Mapping[str, ArrayLike]) -> Player:
    """Zeros would hide a wrong result, so floating inputs that were not given are seeded N(0,1)."""
    player, rng = Player(recording, setup), np.random.default_rng(0)
    for port in _unnamed_inputs(recording) if recording.header.inputs is None else recording.header.inputs:
        dtype, shape = player.layout(port)
        if dtype.kind == "f" and port.buffer_id not in recording.data:
            player.memory.write(port.buffer_id, rng.standard_normal(shape).astype(dtype).ravel().view(np.uint8))
    player.feed(inputs)
    return player

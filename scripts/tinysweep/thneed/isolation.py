"""A recording holds code, which may crash or hang. So it runs in a worker, and the loss becomes a message."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from tinysweep.core.errors import UserError
from tinysweep.measure.workers.process import Failure, Terms, Worker
from tinysweep.thneed.header import RecordedLaunch
from tinysweep.thneed.player import LOADING_BINARY, Played, Player, Setup, seeded_player
from tinysweep.thneed.recording import Recording
from tinysweep.thneed.tuner import Tuned, Tuner, check_unchanged


@dataclass(frozen=True)
class Playing:
    recording: Recording
    setup: Setup

    def play(self, inputs: Mapping[str, ArrayLike], warm: bool) -> Played:
        """A first play includes the driver's late compiling, so with `warm` the times are those of a second."""
        player = Player(self.recording, self.setup)
        first = player.play(inputs)
        return player.play(inputs)._replace(outputs=first.outputs) if warm else first

    def tune(self, inputs: Mapping[str, ArrayLike], seconds: float) -> tuple[Recording, list[Tuned]]:
        return Tuner(self.recording, self.setup, inputs, seconds).run()

    def regroup(self, inputs: Mapping[str, ArrayLike], launches: Sequence[RecordedLaunch]) -> Recording:
        """A copy with other local sizes, once it has given the same outputs."""
        tuned, before = self.recording.launching(launches), seeded_player(self.recording, self.setup, inputs)
        before.play()
        check_unchanged(before, seeded_player(tuned, self.setup, inputs))
        return tuned


def in_worker(path: Path, setup: Setup, method: str, *arguments: object) -> Any:
    recording = Recording.load(path)
    with tempfile.TemporaryDirectory(prefix="tinysweep-", ignore_cleanup_errors=True) as scratch:
        environment = {"POCL_CACHE_DIR": scratch, "PYOPENCL_NO_CACHE": "1", **os.environ, "TMPDIR": scratch}
        while True:
            worker = Worker(Terms(environment, setup.timeout_s, float("inf")), Playing, recording, setup)
            try:
                return worker.call(method, *arguments)
            except Failure as failure:
                # Some drivers die of another driver's binary.
                if failure.subject != LOADING_BINARY or not setup.binaries:
                    raise UserError(f"{path}: {str(failure).replace('timing.timeout_s', '--timeout')}") from None
                setup = replace(setup, binaries=False)
            except UserError as error:
                raise UserError(f"{path}: {error}") from None
            finally:
                worker.stop()

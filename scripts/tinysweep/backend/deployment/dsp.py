"""Winners on the Hexagon DSP itself. It has never been run."""

from tinysweep.backend.deployment.runtimes import Runtimes
from tinysweep.backend.targets.dsp import HARDWARE, Dsp
from tinysweep.program import Program


class DspRuntimes(Runtimes):
    def hardware(self) -> str:
        return HARDWARE

    def compile(self, program: Program) -> bytes:
        """A winner's source has no entry point until it is built."""
        return Dsp(self.winners.definition).compile(program, self.winners.limits)


RUNTIMES = DspRuntimes

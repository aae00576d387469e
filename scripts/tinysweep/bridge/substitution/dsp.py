"""Winners on the Hexagon DSP itself. It has never been run."""

from tinysweep.bridge.hexagon import Dsp
from tinysweep.bridge.substitution.runtimes import Runtimes
from tinysweep.core.program import Program
from tinysweep.devices.dsp.target import HARDWARE


class DspRuntimes(Runtimes):
    def hardware(self) -> str:
        return HARDWARE

    def compile(self, program: Program) -> bytes:
        """A winner's source has no entry point until it is built."""
        return Dsp(self.definition).compile(program, self.winners.limits)


RUNTIMES = DspRuntimes

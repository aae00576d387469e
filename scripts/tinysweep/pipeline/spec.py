"""One job's orders: its own slice of the config, and hashes of all else that its result depends on."""

from pathlib import Path

from tinysweep.backend.targets.identity import Identity
from tinysweep.config.devices import DeviceDef, TimingSettings
from tinysweep.config.strategies import StrategyDef
from tinysweep.config.workloads import WorkloadDef
from tinysweep.layout import Layout
from tinysweep.pipeline.fingerprints import digest
from tinysweep.program import Frozen, Limits

TIMED = ("probe", "sweep", "time")
# Of a device on a cluster: only a job that has landed there can tell what it is.
UNSEEN = Identity(hardware="", driver="", compiler="", is_gpu=False, limits=Limits(language="other"))


def steady(identity: Identity) -> Identity:
    """A virtual machine's memory can grow and shrink, and that makes no time stale."""
    return identity.model_copy(update={"limits": identity.limits.model_copy(update={"memory_bytes": 0})})


def machine_digest(identity: Identity) -> str:
    return digest(identity.model_dump_json())


def machine_of(stored: str) -> str:
    """The machine's half of a record's `spec`."""
    return stored.partition("_")[2]


class Spec(Frozen):
    out: Path
    device: str
    device_def: DeviceDef
    identity: Identity
    depends_on: str
    workload: str = ""
    workload_def: WorkloadDef | None = None
    series: str | None = None
    timing: TimingSettings | None = None
    strategy: str = ""
    strategy_def: StrategyDef | None = None
    strategies: tuple[str, ...] = ()

    @property
    def layout(self) -> Layout:
        return Layout(self.out)

    @property
    def text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    @property
    def recipe(self) -> str:
        """Of all but the machine. It leaves `out` out too, so that a results folder can be moved."""
        return digest(self.model_dump_json(exclude={"out", "identity"}))

    def digest_on(self, machine: str) -> str:
        return f"{self.recipe}_{machine}"

    @property
    def digest(self) -> str:
        """In two halves, so that a record can be judged where its machine cannot be seen."""
        return self.digest_on(machine_digest(self.identity))

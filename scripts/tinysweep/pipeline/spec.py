"""One job's orders: its own slice of the config, and hashes of all else that its result depends on."""

import hashlib
from pathlib import Path

from tinysweep.backend.targets.identity import Identity
from tinysweep.config.devices import DeviceDef, TimingSettings
from tinysweep.config.strategies import StrategyDef
from tinysweep.config.workloads import WorkloadDef
from tinysweep.layout import Layout
from tinysweep.program import Frozen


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
    def digest(self) -> str:
        """Leaves `out` out, so that a results folder can be moved."""
        return hashlib.sha256(self.model_dump_json(exclude={"out"}).encode()).hexdigest()[:20]

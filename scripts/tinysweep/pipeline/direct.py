"""The jobs of one workload on one device, called as the rules would, for commands that look and for benchmarks."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tinysweep.config.settings import Settings
from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths
from tinysweep.core.records import Probe, Regions, Schedule, Sweep, Timing
from tinysweep.pipeline.experiment import Experiment
from tinysweep.pipeline.freshness import R, review
from tinysweep.pipeline.jobs import build, peers, plan, probe, regions, schedule, sweep, time
from tinysweep.pipeline.locks import hold_machine
from tinysweep.pipeline.memory import limit_mb


class Jobs:
    """Each saves its record, and reads those of the jobs before it."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.experiment, self.paths = settings, Experiment(settings), Paths(settings.out)
        if len(self.experiment.workloads) > 1:
            raise UserError(f"{settings.workloads[0]} stands for several workloads or sizes: give it one in a config")
        [self.device], [self.workload] = self.experiment.sweeps, self.experiment.workloads
        self.definition, self._series = self.experiment.workloads[self.workload]
        self.names, self._mem_mb = (self.device, self.workload), limit_mb(settings.timing)

    def inputs(self) -> tuple[Probe, Schedule]:
        return Probe.load(self.paths.probe(self.device)), Schedule.load(self.paths.schedule(*self.names))

    def files(self) -> tuple[Path, Path]:
        return self.paths.model(*self.names), self.paths.cases(*self.names)

    def probe(self, measured: bool = True) -> Probe:
        job, key = probe.probe if measured else probe.unmeasured, self.experiment.key("probe", self.device)
        return job(self.device, self.settings.device_defs[self.device], key).save(self.paths.probe(self.device))

    def schedule(self) -> Schedule:
        """It builds first."""
        probed, (model, cases) = Probe.load(self.paths.probe(self.device)), self.files()
        self.paths.regions(*self.names).unlink(missing_ok=True)
        build.build(self.workload, probed, self.definition, model, self._mem_mb)
        rest = cases, self._series or "", self.experiment.key("schedule", *self.names), self._mem_mb
        record = schedule.schedule(self.workload, probed, model, self.definition, *rest)
        return record.save(self.paths.schedule(*self.names))

    def regions(self) -> Regions:
        wanted, key = self.experiment.regions(*self.names), self.experiment.key("regions", *self.names)
        rest = self.files()[0], wanted, self.paths.region_cases(*self.names), key, self._mem_mb
        return regions.regions(*(*self.inputs(), *rest)).save(self.paths.regions(*self.names))

    def _regions(self, strategy: str = "") -> tuple[Regions | None, Path | None]:
        """They are found when they are first needed."""
        fusing, path = self.experiment.fusing(*self.names), self.paths.regions(*self.names)
        if not fusing or strategy not in ("", *fusing):
            return None, None
        return Regions.load(path) if path.exists() else self.regions(), self.paths.region_cases(*self.names)

    def _timed(self, job: Callable[..., R], path: Path, *inputs: object, strategy: str = "") -> R:
        key = self.experiment.key(job.__name__, *self.names, strategy)
        return job(*inputs, self.settings.timing, self.paths.journal(path), key, self._mem_mb).save(path)

    def _sweeps(self, names: Iterable[str]) -> list[Sweep]:
        return [Sweep.load(self.paths.sweep(*self.names, name)) for name in names]

    def sweep(self, name: str) -> Sweep:
        earlier = self._sweeps(self.experiment.earlier(*self.names, name))
        budget = self.experiment.budget(*self.names, name, self.paths)
        rest = self.files()[1], *self._regions(name), earlier, self.settings.strategy_defs[name], budget
        return self._timed(sweep.sweep, self.paths.sweep(*self.names, name), name, *self.inputs(), *rest, strategy=name)

    def time(self) -> Timing:
        """It tries the peers first, and makes the plan afterwards."""
        given = *self.inputs(), *self.files()
        tried = self._timed(peers.peers, self.paths.peers(*self.names), *given)
        sweeps = self._sweeps(self.experiment.sweeps[self.device][self.workload])
        found, planned = self._regions(), (self.paths.plan(*self.names), self.paths.weights(*self.names))
        rounds = self._timed(time.time, self.paths.rounds(*self.names), *given[:2], given[3], *found, sweeps, tried)
        return self._timed(plan.plan, self.paths.timing(*self.names), *given, *found, rounds, tried, *planned)


@contextmanager
def scheduled(settings: Settings) -> Iterator[Jobs]:
    """With the run's own files if they are current, or else new ones in a temporary folder: looking changes nothing."""
    jobs = Jobs(settings)
    record = review(Schedule, jobs.paths.schedule(*jobs.names), jobs.experiment.key("schedule", *jobs.names))
    stored = all(path.exists() for path in (jobs.paths.probe(jobs.device), *jobs.files()))
    if stored and record and record.machine == jobs.experiment.machine(jobs.device):
        yield jobs
        return
    with tempfile.TemporaryDirectory(prefix="tinysweep-") as folder:
        jobs.paths = Paths(Path(folder))
        with hold_machine(alone=False):
            jobs.probe(measured=False)
            jobs.schedule()
        yield jobs

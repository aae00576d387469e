"""Where each file lies in a results folder. Names may be Snakemake wildcards."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Paths:
    out: Path

    @property
    def run(self) -> Path:
        return self.out / "run.json"

    @property
    def records(self) -> Path:
        return self.out / "records"

    @property
    def tables(self) -> Path:
        return self.out / "tables"

    @property
    def figures(self) -> Path:
        return self.out / "figures"

    @property
    def exports(self) -> Path:
        return self.out / "exports"

    @property
    def report(self) -> Path:
        return self.out / "report.html"

    @property
    def winners(self) -> Path:
        return self.out / "winners.json"

    @property
    def paper(self) -> Path:
        return self.out / "paper"

    @property
    def logs(self) -> Path:
        return self.out / "logs"

    @property
    def benchmarks(self) -> Path:
        return self.out / "benchmarks"

    @property
    def work(self) -> Path:
        """Large files that can be made again: models, test data and journals."""
        return self.out / "work"

    @property
    def journals(self) -> Path:
        return self.work / "journals"

    @property
    def scratch(self) -> Path:
        """The workers' temporary files."""
        return self.work / "scratch"

    def probe(self, device: str) -> Path:
        return self.records / device / "probe.json"

    def schedule(self, device: str, workload: str) -> Path:
        return self.records / device / workload / "schedule.json"

    def sweep(self, device: str, workload: str, strategy: str) -> Path:
        return self.records / device / workload / "sweeps" / f"{strategy}.json"

    def peers(self, device: str, workload: str) -> Path:
        return self.records / device / workload / "peers.json"

    def timing(self, device: str, workload: str) -> Path:
        return self.records / device / workload / "timing.json"

    def model(self, device: str, workload: str) -> Path:
        return self.work / device / workload / "model.zip"

    def cases(self, device: str, workload: str) -> Path:
        return self.work / device / workload / "cases"

    def journal(self, record: Path) -> Path:
        return self.journals / record.relative_to(self.records).with_suffix(".jsonl")

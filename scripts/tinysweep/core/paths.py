"""Where each file lies in a results folder. Names may be Snakemake wildcards."""

from pathlib import Path


class Paths:
    def __init__(self, out: Path) -> None:
        self.out, self.run, self.records = out, out / "run.json", out / "records"
        self.tables, self.figures, self.exports = out / "tables", out / "figures", out / "exports"
        self.report, self.winners, self.paper = out / "report.html", out / "winners.json", out / "paper"
        self.logs, self.benchmarks, self.programs = out / "logs", out / "benchmarks", out / "programs"
        self.ablation = out / "ablation"
        self.work = out / "work"  # large files that can be made again: models, test data and journals
        self.journals, self.scratch = self.work / "journals", self.work / "scratch"

    def probe(self, device: str) -> Path:
        return self.records / device / "probe.json"

    def schedule(self, device: str, workload: str) -> Path:
        return self.records / device / workload / "schedule.json"

    def sweep(self, device: str, workload: str, strategy: str) -> Path:
        return self.records / device / workload / "sweeps" / f"{strategy}.json"

    def peers(self, device: str, workload: str) -> Path:
        return self.records / device / workload / "peers.json"

    def regions(self, device: str, workload: str) -> Path:
        return self.records / device / workload / "regions.json"

    def rounds(self, device: str, workload: str) -> Path:
        return self.records / device / workload / "rounds.json"

    def plan(self, device: str, workload: str) -> Path:
        return self.records / device / workload / "plan.json"

    def timing(self, device: str, workload: str) -> Path:
        return self.records / device / workload / "timing.json"

    def ablation_record(self, device: str, workload: str) -> Path:
        return self.records / device / workload / "ablation.json"

    def weights(self, device: str, workload: str) -> Path:
        return self.out / "weights" / device / f"{workload}.bin"

    def program(self, device: str, workload: str) -> Path:
        return self.programs / device / workload

    def model(self, device: str, workload: str) -> Path:
        return self.work / device / workload / "model.zip"

    def cases(self, device: str, workload: str) -> Path:
        return self.work / device / workload / "cases"

    def region_cases(self, device: str, workload: str) -> Path:
        return self.work / device / workload / "region_cases"

    def hints(self, device: str) -> Path:
        return self.work / "hints" / device

    def journal(self, record: Path) -> Path:
        return self.journals / record.relative_to(self.records).with_suffix(".jsonl")

"""A device's `slurm:` section: where on a cluster its jobs run."""

from tinysweep.config.section import Index, Section


class SlurmDef(Section):
    partition: str | None = None
    gpus: Index = 0
    constraint: str | None = None

"""A device's `slurm:` section: where on a cluster its jobs run."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from tinysweep.config.section import Amount, Count, Index, Section


def _joined(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value).replace(" ", "")


def _made_of(signs: str) -> AfterValidator:
    """These reach sbatch through a shell."""

    def check(text: str) -> str:
        if not re.fullmatch(rf"(?!-)[A-Za-z0-9{re.escape(signs)}]+", text):
            raise ValueError(f"it may hold only letters, digits and {signs}")
        return text

    return AfterValidator(check)


Words = Annotated[str, BeforeValidator(_joined), _made_of("_.,-")]


class SlurmDef(Section):
    partition: Words | None = None
    gpus: Index | None = None  # None is 1 for a GPU's target, and otherwise 0
    gpu_model: Annotated[str, BeforeValidator(str), _made_of("_.-")] | None = None
    constraint: Annotated[str, BeforeValidator(_joined), _made_of("_.,-:&|*[]()")] | None = None
    account: Words | None = None
    qos: Words | None = None
    cpus: Count = 4  # for jobs that time nothing; the others take the whole node
    memory_gb: Amount | None = None  # for each job; None follows the workload's size
    minutes: Count | None = None  # for each job; None follows its budget

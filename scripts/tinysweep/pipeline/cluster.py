"""What a job asks of SLURM, in the words of Snakemake's executor."""

from contextlib import suppress
from math import ceil

from tinysweep.config.cluster import SlurmDef
from tinysweep.config.strategies import Budgeted
from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths
from tinysweep.core.records import Schedule
from tinysweep.pipeline.experiment import Experiment

ON_A_CLUSTER = "TINYSWEEP_CLUSTER"  # set for jobs whose device the planner could not see
RESOURCES = (
    *("slurm_partition", "slurm_account", "qos", "constraint", "gres"),
    *("slurm_extra", "cpus_per_task", "mem_mb", "runtime"),
)
WITHOUT_A_GPU = ("CPU", "PYTHON", "DSP")
BASE_GB, COPIES = 8, 20  # compilers and workers; a workload's data sets, references and guarded buffers
BASE_MINUTES = 30
KERNEL_SECONDS = 60  # for what no budget limits: compiling, checking, fixed candidates and the peers
ALL_CPUS = -1  # then the executor asks for no number, and the job gets all of its node's


def _memory_gb(experiment: Experiment, workload: str) -> float:
    size = 0
    if workload:
        definition = experiment.workloads[workload].definition
        size = definition.bytes + sum(path.stat().st_size for path in definition.user_files)
    return experiment.settings.timing.memory_gb or BASE_GB + COPIES * size / 1e9


def _minutes(experiment: Experiment, paths: Paths, device: str, workload: str, strategy: str) -> int:
    """Snakemake asks again just before it submits a job, and by then the schedule is there."""
    kernels = 1
    if workload:
        with suppress(UserError):
            kernels = len({kernel.same_as for kernel in Schedule.load(paths.schedule(device, workload)).kernels})
    definition, budget = experiment.settings.strategy_defs.get(strategy), 0.0
    if isinstance(definition, Budgeted) and experiment.settings.budget is not None:
        budget = experiment.budget_seconds(workload)
    elif isinstance(definition, Budgeted):
        if definition.as_long_as:
            return _minutes(experiment, paths, device, workload, definition.as_long_as)
        budget = definition.total_seconds or kernels * definition.seconds
    return BASE_MINUTES + ceil((2 * budget + kernels * KERNEL_SECONDS) / 60)


def request(
    experiment: Experiment, paths: Paths, timed: bool, device: str, workload: str = "", strategy: str = ""
) -> dict[str, int | str | None]:
    """None asks for nothing."""
    definition = experiment.settings.device_defs[device]
    slurm = definition.slurm or SlurmDef()
    needs_gpu = definition.family not in WITHOUT_A_GPU and not definition.compile_only
    gpus = int(needs_gpu) if slurm.gpus is None else slurm.gpus
    cards = ":".join(filter(None, (slurm.gpu_model, str(gpus)))) if gpus else ""
    # The executor takes no hyphen in `gres`. This option of sbatch's asks for the same.
    extra = ["--exclusive"] * timed + [f"--gpus-per-node={cards}"] * ("-" in cards)
    return {
        "slurm_partition": slurm.partition,
        "slurm_account": slurm.account,
        "qos": slurm.qos,
        "constraint": slurm.constraint,
        "gres": f"gpu:{cards}" if cards and "-" not in cards else None,
        "slurm_extra": " ".join(extra) or None,
        "cpus_per_task": ALL_CPUS if timed else slurm.cpus,
        "mem_mb": ceil(1000 * (slurm.memory_gb or _memory_gb(experiment, workload))),
        "runtime": slurm.minutes or _minutes(experiment, paths, device, workload, strategy),
    }

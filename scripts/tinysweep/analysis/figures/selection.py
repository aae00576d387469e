"""Which kernels a figure shows when they do not all fit."""

from tinysweep.analysis import quantities
from tinysweep.analysis.results import DeviceResult, KernelResult, WorkloadResult

Placed = tuple[WorkloadResult, KernelResult]


def distinct_kernels(device: DeviceResult) -> list[Placed]:
    return [(workload, result) for workload in device.workloads for result in workload.distinct]


def weight(result: KernelResult) -> float:
    spent = quantities.cost(result.default) or quantities.cost(result.tuned)
    return spent.value if spent else 0.0


def heaviest(kernels: list[Placed], most: int) -> tuple[list[Placed], str]:
    """The kernels that cost most before tuning, in their own order, and a note if any were left out."""
    if len(kernels) <= most:
        return kernels, ""
    kept = sorted(sorted(range(len(kernels)), key=lambda place: -weight(kernels[place][1]))[:most])
    return [kernels[place] for place in kept], f"The {most} slowest of {len(kernels)} kernels; the CSV has all."

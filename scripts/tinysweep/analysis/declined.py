"""Names the kernels that the library left alone, where they hold a model back."""

from collections import defaultdict

from tinysweep.analysis.results import WorkloadResult

LEAST_SHARE = 0.05  # of the tuned time


def declined(workload: WorkloadResult) -> str:
    """The largest first. Kernels with the same mathematics count together."""
    libraries = [search for search in workload.searches.values() if search.kind == "library"]
    costs = defaultdict[int, float](float)
    for result, _ in workload.plan:
        costs[result.kernel.same_as] += (result.tuned.time_us or result.tuned.instructions or 0) if result.tuned else 0
    lines, total = [], sum(costs.values())
    for kernel in sorted((each.kernel for each in workload.distinct), key=lambda kernel: -costs[kernel.index]):
        notes = (note for search in libraries for note in search.notes if note.startswith(f"{kernel.title}: "))
        is_large = len(workload.kernels) > 1 and costs[kernel.index] > LEAST_SHARE * total
        if is_large and not any(kernel.index in search.tried for search in libraries) and (note := next(notes, "")):
            name = ", ".join(filter(None, [kernel.name, kernel.source]))
            share, reason = costs[kernel.index] / total, note.removeprefix(f"{kernel.title}: ")
            lines.append(f"{kernel.title} ({name}) takes {share:.0%}, and {reason}")
    return "; ".join(lines)

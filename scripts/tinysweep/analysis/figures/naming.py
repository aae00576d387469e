"""A kernel's or a region's name in the model's own words."""

import re
from itertools import takewhile

from tinysweep.analysis.results import WorkloadResult
from tinysweep.core.records import Kernel
from tinysweep.core.text import one_line, shorten


def _shared(names: list[str]) -> str:
    """The folders that they all start with."""
    levels = zip(*(name.split("/")[:-1] for name in names), strict=False)
    return "".join(f"{level[0]}/" for level in takewhile(lambda level: len(set(level)) == 1, levels))


def node_label(workload: WorkloadResult, kernel: Kernel, length: int) -> str:
    """Its nodes, without what all the model's start with. A long one loses its start, which says the least."""
    if not kernel.source or re.search(r":\d+$", kernel.source):  # many kernels may come from one line
        return shorten(f"{kernel.source} {kernel.name}", length)
    model = _shared([each.source for each in workload.schedule.kernels if each.source])
    nodes = [node.removeprefix(model) for node in one_line(kernel.source).split("; ")]
    label = _shared(nodes) + " + ".join(node.rpartition("/")[2] for node in nodes)
    return label if len(label) <= length else f"…{label[1 - length :]}"

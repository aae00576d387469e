"""Finds the plan that a user means, in a results folder or in an export."""

import os
from collections.abc import Sequence
from pathlib import Path

from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths
from tinysweep.core.plan import PROMPT, Plan
from tinysweep.deploy.joining import joined

PLAN, WEIGHTS_FILE = "plan.json", "weights.bin"  # in an export


def _only(what: str, wanted: str | None, known: Sequence[str], folder: Path) -> str:
    names = sorted(set(known))
    if wanted is None and len(names) > 1:
        raise UserError(f"{folder} has plans for several {what}s: name the {what}, one of {', '.join(names)}")
    if wanted not in (None, *names):
        raise UserError(f"{folder} has no plan for the {what} {wanted!r}: it has {', '.join(names)}")
    return wanted or names[0]


def chosen(plan: Plan, relaxed: bool) -> Plan:
    if plan.unfit:
        raise UserError(f"{plan.workload} on {plan.device} cannot be loaded or exported: {plan.unfit}")
    return plan.relaxed if relaxed and plan.relaxed else plan.model_copy(update={"relaxed": None})


def with_parts(plan: Plan, parts: Sequence[tuple[Plan, Path]]) -> Plan:
    """Each comes with its weights file."""
    if not parts:
        return plan
    plain, relaxed = (
        joined(chosen(plan, is_relaxed), [(chosen(part, is_relaxed), weights) for part, weights in parts])
        for is_relaxed in (False, True)
    )
    return plain.model_copy(update={"relaxed": relaxed})


def is_part(paths: Paths, device: str, workload: str) -> bool:
    """Also one that is left from a run with other `lengths`."""
    whole, _, ending = workload.rpartition(".")
    if not ((ending.isdigit() or f".{ending}" == PROMPT) and whole and paths.plan(device, whole).exists()):
        return False
    return bool(Plan.load(paths.plan(device, workload)).shared.origin)


def find_plan(path: str | os.PathLike[str], workload: str | None, device: str | None) -> tuple[Plan, Path]:
    """Also gives its weights file."""
    paths = Paths(folder := Path(path).expanduser())
    if (folder / PLAN).exists():
        plan = Plan.load(folder / PLAN)
        _only("workload", workload, [plan.workload], folder)
        _only("device", device, [plan.device], folder)
        return plan, folder / WEIGHTS_FILE
    found = [file.parts[-3:-1] for file in paths.records.glob(f"*/*/{PLAN}")]
    if not found:
        cause = "it should be the `out` folder of a finished `tinysweep run`, or an export"
        if paths.run.exists():
            cause = "published, merged and older results hold none. Run the workflow again"
        raise UserError(f"{folder} has no plan: {cause}")
    found = [(on, name) for on, name in found if name == workload or not is_part(paths, on, name)]
    if device is not None:
        _only("device", device, [on for on, _ in found], folder)
    workload = _only("workload", workload, [name for on, name in found if device in (None, on)], folder)
    device = _only("device", device, [on for on, name in found if name == workload], folder)
    plan = Plan.load(paths.plan(device, workload))
    names = [workload + ending for ending in plan.shared.parts]
    parts = [(Plan.load(paths.plan(device, name)), paths.weights(device, name)) for name in names]
    return with_parts(plan, parts), paths.weights(device, workload)

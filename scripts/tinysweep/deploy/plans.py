"""Finds the plan that a user means, in a results folder or in an export."""

import os
from collections.abc import Sequence
from pathlib import Path

from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths
from tinysweep.core.plan import PROMPT, STOPS, Plan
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


def with_prompt(plan: Plan, prompt: Plan) -> Plan:
    """A language model's plan, with that of the workload that reads its prompts."""
    plain, relaxed = (joined(chosen(plan, each), chosen(prompt, each)) for each in (False, True))
    return plain.model_copy(update={"relaxed": relaxed})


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
    prompts = {(on, name + PROMPT) for on, name in found if name + PROMPT != workload}
    found = [each for each in found if each not in prompts]
    if device is not None:
        _only("device", device, [on for on, _ in found], folder)
    workload = _only("workload", workload, [name for on, name in found if device in (None, on)], folder)
    device = _only("device", device, [on for on, name in found if name == workload], folder)
    plan = Plan.load(paths.plan(device, workload))
    if STOPS in plan.shared.spans:
        plan = with_prompt(plan, Plan.load(paths.plan(device, workload + PROMPT)))
    return plan, paths.weights(device, workload)

"""Moves a model's other parts into its main plan's memory, so that they share weights, packing and state.

A part reads a language model's prompts, or serves a shorter stretch of a range of lengths.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tinysweep.core.errors import UserError
from tinysweep.core.plan import ARENA, PREPARED, Plan, PlanStep, Port, Span, aligned_size
from tinysweep.deploy.weights import check_weights

MOST_OWN_BYTES = 1 << 16  # of a constant that only a part has, such as a shape: it goes into the plan's tables


def _prepared(plan: Plan, step: PlanStep) -> dict[Span, object]:
    """What each buffer that its set-up fills holds. Without a layout's name, only its own program can tell."""
    program = plan.programs[step.code]
    spans = [step.spans[number] for number in sorted(program.prepared)]
    recipe = program.layout if program.layout and len(program.setup) == 1 else step.code
    sources = [span for span in spans if span.storage != PREPARED]
    return {span: (recipe, place, *sources) for place, span in enumerate(spans) if span.storage == PREPARED}


def _own_words(part: Plan, storage: int, weights: Path) -> tuple[int, ...]:
    if (size := part.storages[storage]) > MOST_OWN_BYTES:
        raise UserError(f"{part.workload} has a constant of {size:,} bytes that depends on the length")
    check_weights(weights, part.weights)
    return tuple(np.fromfile(weights, np.int64, -(-size // 8), offset=part.weights.offsets[storage]).tolist())


def _with_part(plan: Plan, part: Plan, weights: Path) -> Plan:
    """The part keeps its own steps, programs and ports, and `plan` has all the storages."""
    if part.shared.origin != plan.shared.origin or part.limits != plan.limits:
        raise UserError(f"{part.workload} was tuned for another file or machine than {plan.workload}: run it again")
    storages, words = plan.storages | {ARENA: max(each.storages.get(ARENA, 0) for each in (plan, part))}, {}
    holders = {digest: storage for storage, digest in plan.weights.digests.items()}
    numbers = {storage: holders[digest] for storage, digest in part.weights.digests.items() if digest in holders}
    numbers |= {span.storage: plan.shared.spans[name].storage for name, span in part.shared.spans.items()}
    first_free = max(*plan.storages, *plan.weights.offsets) + 1
    for number, (storage, size) in enumerate(part.storages.items(), first_free):
        if storage in part.weights.digests and storage not in numbers:
            words[number] = _own_words(part, storage, weights)
        if storage >= 0:
            storages[numbers.setdefault(storage, number)] = size
    earlier = (_prepared(entry, step) for entry in plan.entries for step in entry.steps)
    packed = {content: span for own in earlier for span, content in own.items()}

    def moved(span: Span) -> Span:
        return span._replace(storage=numbers.get(span.storage, span.storage))

    def moved_ports(ports: Sequence[Port]) -> tuple[Port, ...]:
        return tuple(port.model_copy(update={"span": moved(port.span)}) for port in ports)

    def moved_step(step: PlanStep) -> PlanStep:
        step = step.model_copy(update={"spans": tuple(map(moved, step.spans))})
        own = _prepared(part, step)
        for span, content in own.items():
            if content not in packed:
                packed[content] = span._replace(offset=storages.get(PREPARED, 0))
                storages[PREPARED] = packed[content].offset + aligned_size(span.size)
        return step.model_copy(update={"spans": tuple(packed[own[s]] if s in own else s for s in step.spans)})

    inside = Plan(
        workload=part.workload,
        steps=tuple(map(moved_step, part.steps)),
        programs=part.programs,
        inputs=moved_ports(part.inputs),
        outputs=moved_ports(part.outputs) if part.stretch else (),
        stretch=part.stretch,
    )
    return plan.model_copy(update={"storages": storages, "words": plan.words | words, "parts": (*plan.parts, inside)})


def joined(plan: Plan, parts: Sequence[tuple[Plan, Path]]) -> Plan:
    """Each part comes with its weights file."""
    for part, weights in parts:
        plan = _with_part(plan, part, weights)
    return plan

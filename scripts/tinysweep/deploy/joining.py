"""Moves a language model's prompt into the memory of its decoding, so that they share weights, packing and caches."""

from tinysweep.core.errors import UserError
from tinysweep.core.plan import ARENA, PREPARED, Plan, PlanStep, Span, aligned_size


def _prepared(plan: Plan, step: PlanStep) -> dict[Span, object]:
    """What each buffer that its set-up fills holds. Without a layout's name, only its own program can tell."""
    program = plan.programs[step.code]
    spans = [step.spans[number] for number in sorted(program.prepared)]
    recipe = program.layout if program.layout and len(program.setup) == 1 else step.code
    sources = [span for span in spans if span.storage != PREPARED]
    return {span: (recipe, place, *sources) for place, span in enumerate(spans) if span.storage == PREPARED}


def joined(plan: Plan, prompt: Plan) -> Plan:
    """The prompt keeps its own steps, programs and inputs, and `plan` has all the storages."""
    if prompt.shared.origin != plan.shared.origin or prompt.limits != plan.limits:
        raise UserError(f"{prompt.workload} was tuned for another file or machine than {plan.workload}: run it again")
    storages = plan.storages | {ARENA: max(each.storages.get(ARENA, 0) for each in (plan, prompt))}
    numbers = {span.storage: plan.shared.spans[name].storage for name, span in prompt.shared.spans.items()}
    first_free = max(*plan.storages, *plan.weights.offsets) + 1
    for number, (storage, size) in enumerate(prompt.storages.items(), first_free):
        if storage >= 0:
            storages[numbers.setdefault(storage, number)] = size
    packed = {content: span for step in plan.steps for span, content in _prepared(plan, step).items()}

    def moved(span: Span) -> Span:
        return span._replace(storage=numbers.get(span.storage, span.storage))

    def moved_step(step: PlanStep) -> PlanStep:
        step = step.model_copy(update={"spans": tuple(map(moved, step.spans))})
        own = _prepared(prompt, step)
        for span, content in own.items():
            if content not in packed:
                packed[content] = span._replace(offset=storages.get(PREPARED, 0))
                storages[PREPARED] = packed[content].offset + aligned_size(span.size)
        return step.model_copy(update={"spans": tuple(packed[own[s]] if s in own else s for s in step.spans)})

    steps = tuple(map(moved_step, prompt.steps))
    inputs = tuple(port.model_copy(update={"span": moved(port.span)}) for port in prompt.inputs)
    inside = Plan(workload=prompt.workload, steps=steps, programs=prompt.programs, inputs=inputs)
    return plan.model_copy(update={"storages": storages, "prompt": inside})

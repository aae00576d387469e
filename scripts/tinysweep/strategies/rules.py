"""`kind: rules`: the first rule that fits a kernel gives its Opt list."""

from collections.abc import Sequence

from tinysweep.config.rules import SPLITS, Choice, Rule, load_rules
from tinysweep.config.strategies import RulesDef
from tinysweep.core.candidate import Candidate, Invalid, Tiling
from tinysweep.core.opts import Opts, expand, opts_text
from tinysweep.core.records import Kernel
from tinysweep.measure.sweeper import Sweeper
from tinysweep.strategies.splitting import Splitting


def _first(rules: Sequence[Rule], kernel: Kernel) -> Rule | None:
    return next((rule for rule in rules if rule.when.holds(kernel)), None)


def opts_for(rule: Rule, kernel: Kernel) -> Opts:
    """An axis from 0 is tinygrad's at that point of the list. A negative one counts from the end of the first shape."""
    splitting = Splitting(kernel.shape, kernel.axis_types)

    def place_of(op: str, axis: int) -> int:
        place = splitting.place(op, axis) if axis >= 0 else len(kernel.shape) + axis
        if place is None or place not in splitting.open(op):
            raise Invalid(f"{rule.name}: {op} has no axis {axis} in the shape {list(kernel.shape)}")
        return place

    for step in rule.opts:
        if isinstance(step, Choice):
            if len(kernel.shape) + step.axis >= 0 > step.axis and splitting.left[step.axis] == 1:
                continue  # an earlier step used it up, so nothing divides it
            place = place_of(step.op, step.axis)
            if amount := next((n for n in step.first_of if n > 1 and splitting.left[place] % n == 0), None):
                splitting.split(step.op, place, amount)
            continue
        for opt in expand([step])[0][0]:
            if opt.op in SPLITS and (
                int(opt.numbers[0]) < 0 or splitting.place(opt.op, int(opt.numbers[0])) is not None
            ):
                splitting.split(opt.op, place_of(opt.op, int(opt.numbers[0])), opt.numbers[1])
            else:
                splitting.opts.append(opt)
    return tuple(splitting.opts)


def run(definition: RulesDef, sweeper: Sweeper) -> None:
    """A repeated kernel is tuned once, so it gets the rule of each of its places."""
    rules = load_rules(definition.file)
    for kernel in sweeper.setting.twins:
        if rule := _first(rules, kernel):
            try:
                opts = opts_for(rule, kernel)
                candidate = Candidate(
                    opts_text(opts, rule.stage_local), Tiling(opts, rule.stage_local), {"rule": rule.name}
                )
            except Invalid as error:
                candidate = Candidate(rule.name, error, {"rule": rule.name})
            sweeper.measure([candidate])


def notes(definition: RulesDef, kernels: Sequence[Kernel]) -> list[str]:
    rules = load_rules(definition.file)
    counts = [sum(_first(rules, kernel) is rule for kernel in kernels) for rule in rules]
    return [
        f"{'warning: ' * (not count)}{rule.name} matched {count} of {len(kernels)} kernels"
        for rule, count in zip(rules, counts, strict=True)
    ]

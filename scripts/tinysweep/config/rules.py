"""A rule file: "when the shape looks like this, apply these"."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from tinysweep.config.reading import read_yaml, validated
from tinysweep.config.section import Count, Index, Many, Section, listed
from tinysweep.core.errors import UserError
from tinysweep.core.opts import expand
from tinysweep.core.records import Kernel

SHIPPED = Path(__file__).parent.parent / "strategies/rule_sets"
Split = Literal["UPCAST", "UNROLL", "LOCAL", "GROUP", "GROUPTOP", "THREAD"]
SPLITS = get_args(Split)


def _one_list(text: str) -> str:
    if len(expand([text])) > 1:
        raise ValueError("a rule gives one Opt list, not a grid: use `first_of` to choose an amount")
    return text


class When(Section):
    """All that is given must hold. The shape is the output axes, then the summed ones; -1 is the last."""

    kernel: Many[Index] | None = None
    rank: Many[Index] | None = None
    summed_axes: Many[Index] | None = None
    ends_with: Many[Count] = ()
    sizes: dict[int, Count] = Field(default_factory=dict)
    divisible: dict[int, Count] = Field(default_factory=dict)

    def holds(self, kernel: Kernel) -> bool:
        shape = kernel.shape
        counts = (
            (self.kernel, kernel.index),
            (self.rank, len(shape)),
            (self.summed_axes, kernel.axis_types.count("REDUCE")),
        )
        return (
            all(allowed is None or count in allowed for allowed, count in counts)
            and all(-len(shape) <= axis < len(shape) for axis in (*self.sizes, *self.divisible))
            and (not self.ends_with or shape[-len(self.ends_with) :] == self.ends_with)
            and all(shape[axis] == size for axis, size in self.sizes.items())
            and all(shape[axis] % factor == 0 for axis, factor in self.divisible.items())
        )


class Choice(Section):
    """Splits an axis by the first amount that divides what is left of it, or leaves it alone."""

    op: Annotated[Split, BeforeValidator(lambda op: str(op).upper())]
    axis: int
    first_of: Annotated[Many[Count], Field(min_length=1)]


Step = Annotated[
    Annotated[str, AfterValidator(_one_list), Tag("text")] | Annotated[Choice, Tag("choice")],
    Discriminator(lambda step: "choice" if isinstance(step, dict | Choice) else "text"),
]


class Rule(Section):
    name: Annotated[str, BeforeValidator(str)] = ""
    when: When = Field(default_factory=When)
    opts: Annotated[tuple[Step, ...], BeforeValidator(listed)]
    stage_local: bool = False


class RuleFile(Section):
    version: Literal[1] = 1
    rules: Annotated[tuple[Rule, ...], BeforeValidator(listed), Field(min_length=1)]


def load_rules(path: Path) -> tuple[Rule, ...]:
    raw = read_yaml(path)
    try:
        rules = validated(RuleFile, {"rules": raw} if isinstance(raw, list) else raw or {}, "the rule file").rules
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return tuple(rule.model_copy(update={"name": rule.name or f"rule {n}"}) for n, rule in enumerate(rules, 1))

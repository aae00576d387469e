"""tinygrad's Opts as text: "UPCAST 0 4", a grid "UPCAST 0 {2,4,8}", or as tinygrad prints them."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import product
from math import prod
from typing import NamedTuple

# How many numbers follow each name. TC's are the axis, then its tc_select, tc_opt and use_tensor_cores.
ARITY = {
    **dict.fromkeys(("UPCAST", "UNROLL", "LOCAL", "THREAD", "GROUP", "GROUPTOP", "PADTO", "SWAP"), 2),
    "TC": 4,
    "NOLOCALS": 0,
}
ALL_THREADS = "all"  # THREAD's amount: the most threads that divide the axis
NO_OPTS, STAGED = "no_opts", "staged"
MAX_GRID = 10_000
PRINTED = re.compile(
    r"Opt\(\s*(?:op\s*=\s*)?(?:OptOps\.)?(\w+)\s*((?:[^()]|\([^()]*\))*)\)",
    re.IGNORECASE,
)
WORD = re.compile(r"\{[^{}]*\}|[^\s,;()\[\]]+")


class Opt(NamedTuple):
    op: str
    numbers: tuple[int | str, ...] = ()

    def __str__(self) -> str:
        return " ".join(map(str, (self.op, *self.numbers)))


Opts = tuple[Opt, ...]


def opts_text(opts: Opts, staged: bool = False) -> str:
    """Text that `expand` reads back."""
    return (", ".join(map(str, opts)) or NO_OPTS) + (f" {STAGED}" if staged else "")


def _plain(printed: re.Match[str]) -> str:
    return f" {printed[1]} {re.sub(r'(?i)(axis|arg) *=|none', ' ', printed[2])} "


def _choices(word: str, op: str) -> list[int | str]:
    choices: list[int | str] = []
    for choice in re.findall(r"[^\s,{}]+", word) if re.fullmatch(r"\{.*\w.*\}", word) else [word]:
        if op == "THREAD" and choice.lower() == ALL_THREADS:
            choices.append(ALL_THREADS)
        elif re.fullmatch(r"[-+]?\d{1,9}", choice):
            choices.append(int(choice))
        else:
            raise ValueError(f"{op} takes whole numbers, not {choice!r}")
    return choices


def _read(text: str) -> Iterable[tuple[str, list[list[int | str]]]]:
    words = [word for word in WORD.findall(PRINTED.sub(_plain, text)) if word.lower() not in (NO_OPTS, STAGED)]
    while words:
        op = words.pop(0).upper().removeprefix("OPTOPS.")
        if op not in ARITY:
            near = get_close_matches(op, ARITY, 1)
            hint = f"did you mean {near[0]}?" if near else f"the Opts are {', '.join(ARITY)}"
            raise ValueError(f"{op!r} in {text!r} is not an Opt: {hint}")
        numbers, words = words[: ARITY[op]], words[ARITY[op] :]
        if len(numbers) < ARITY[op] or any(word.upper() in ARITY for word in numbers):
            example = "TC 0 -1 2 1" if op == "TC" else f"{op} 0 4"
            raise ValueError(f"{op} in {text!r} needs {ARITY[op]} numbers, as in {example!r}")
        choices = [_choices(word, op) for word in numbers]
        if choices and ALL_THREADS in choices[0]:
            raise ValueError(f"{op} in {text!r} needs a number for its axis")
        yield op, choices


def says_staged(texts: Sequence[str]) -> bool:
    return STAGED in WORD.findall(" ".join(texts).lower())


def expand(texts: Sequence[str]) -> list[tuple[Opts, dict[str, int | str]]]:
    """Every Opt list that the texts stand for, each with its place in the grid. Raises ValueError."""
    written = list(_read(", ".join(texts)))
    if (count := prod(len(choices) for _, numbers in written for choices in numbers)) > MAX_GRID:
        raise ValueError(f"this grid has {count:,} combinations, and the limit is {MAX_GRID:,}")
    alternatives = [[Opt(op, picked) for picked in product(*numbers)] for op, numbers in written]
    lists = []
    for opts in product(*alternatives):
        place: dict[str, int | str] = {}
        for opt, (op, numbers) in zip(opts, written, strict=True):
            for position, choices in enumerate(numbers):
                if len(choices) > 1:
                    label = f"{op} axis" if position == 0 else f"{op} {numbers[0][0]}" if len(numbers[0]) == 1 else op
                    while label in place:
                        label += "'"
                    place[label] = opt.numbers[position]
        lists.append((opts, place))
    return lists

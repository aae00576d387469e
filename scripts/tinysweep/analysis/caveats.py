"""The marks that qualify a number, the same in every table and figure."""

from collections.abc import Iterable

from tinysweep.core.records import NEAREST, Measurement

GAINING, TIE, RELAXED, OTHER_TYPES, SYMBOLIC = "†", "=", "r", "¶", "s"
FLAGS = {"few_samples": "‡", "noisy": "*", "throttled": "§", "impossible_rate": "!"}
MEANINGS = {
    GAINING: "its search was still gaining when its budget ended",
    FLAGS["few_samples"]: "few samples",
    FLAGS["noisy"]: "noisy",
    FLAGS["throttled"]: "throttled",
    FLAGS["impossible_rate"]: "above the probed peak",
    TIE: "tied with another candidate",
    RELAXED: "relaxed arithmetic",
    OTHER_TYPES: "the peer's operands were converted beforehand, since no library takes their types",
    SYMBOLIC: "kernels with several variables count here, but cannot be deployed",
}


def marks(*measurements: Measurement | None, gaining: bool = False, tie: bool = False) -> str:
    known = [each for each in measurements if each and each.status == "ok"]
    found = {FLAGS[flag] for each in known for flag in each.flags}
    found |= {OTHER_TYPES for each in known if each.detail.startswith(NEAREST)}
    relaxed = any(each.arithmetic != "plain" for each in known)
    found |= {mark for mark, applies in ((GAINING, gaining), (TIE, tie), (RELAXED, relaxed)) if applies}
    return "".join(mark for mark in MEANINGS if mark in found)


def without_noise(found: str) -> str:
    """For the headline, whose intervals show it."""
    return found.replace(FLAGS["noisy"], "")


def explain(used: Iterable[str]) -> str:
    found = set("".join(used))
    return "; ".join(f"{mark} {meaning}" for mark, meaning in MEANINGS.items() if mark in found)

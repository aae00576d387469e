"""NVIDIA's architectures, for where there is no card to ask. The limits are those of CCCL's `arch_traits`."""

from typing import NamedTuple


class Card(NamedTuple):
    units: int  # the multiprocessors of a typical card; the rest is for one of them
    shared_kb: int
    warps: int
    blocks: int
    reserved_kb: int = 1  # shared memory that each block gives up


CARDS = {
    "sm_60": Card(56, 64, 64, 32, 0),
    "sm_61": Card(28, 96, 64, 32, 0),
    "sm_70": Card(80, 96, 64, 32, 0),
    "sm_75": Card(40, 64, 32, 16, 0),
    "sm_80": Card(108, 164, 64, 32),
    "sm_86": Card(84, 100, 48, 16),
    "sm_87": Card(16, 164, 48, 16),
    "sm_89": Card(84, 100, 48, 24),
    "sm_90": Card(132, 228, 64, 32),
    "sm_100": Card(148, 228, 64, 32),
    "sm_103": Card(148, 228, 64, 32),
    "sm_110": Card(20, 228, 48, 24),
    "sm_120": Card(84, 100, 48, 24),
    "sm_121": Card(48, 100, 48, 24),
}


def card_of(arch: str) -> Card:
    return CARDS.get(arch, CARDS["sm_86"])

"""Lays a model's buffers out for a cover of it by regions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tinysweep.core.plan import ARENA, PREPARED, Plan, PlanStep, Span, aligned_size, arena_offsets
from tinysweep.core.program import Limits, Program
from tinysweep.graph.model import Model, View


class Placed(NamedTuple):
    """One region of a cover, and the code of its program."""

    region: int
    code: str
    views: tuple[View, ...]


def shares_memory(limits: Limits) -> bool:
    """OpenCL's images and a simulator's copies need a whole allocation for each buffer."""
    return limits.language in ("c", "cuda")


def make_plan(model: Model, cover: Sequence[Placed], programs: Mapping[str, Program], shares: bool) -> Plan:
    """Without `shares`, there is no arena."""
    temporaries, lives = model.temporaries if shares else set(), dict[object, tuple[int, int, int]]()
    storages = {view.storage: model.storages[view.storage] for view in (*model.outputs, *model.inputs.values())}
    prepared: dict[object, Span] = {}

    def scratch(place: int, number: int, size: int) -> object:
        """Its name. Two steps that prepare the same constants in the same way share the result."""
        _, code, views = cover[place]
        if not shares:
            storages[name := len(model.storages) + len(storages)] = size
            return name
        if number not in (taken := programs[code].prepared):
            lives[place, number] = place, place, size
            return place, number
        source = code, number, *(views[slot] for slot in sorted(taken) if slot < len(views))
        if source not in prepared:
            prepared[source] = Span(PREPARED, storages.get(PREPARED, 0), size)
            storages[PREPARED] = prepared[source].offset + aligned_size(size)
        return source

    wanted: list[list[tuple[object, int, int]]] = []
    for place, (_, code, views) in enumerate(cover):
        for storage in (view.storage for view in views):
            if storage in temporaries:
                lives[storage] = lives.get(storage, (place,))[0], place, model.storages[storage]
            else:
                storages[storage] = model.storages[storage]
        sizes = enumerate(programs[code].scratch, len(views))
        own = [(scratch(place, number, size), 0, size) for number, size in sizes]
        wanted.append([*((view.storage, view.offset, view.buffer.bytes) for view in views), *own])
    offsets = arena_offsets(lives)
    if lives:
        storages[ARENA] = max(offsets[name] + size for name, (_, _, size) in lives.items())

    def span(name: object, offset: int, size: int) -> Span:
        if name in offsets:
            return Span(ARENA, offsets[name] + offset, size)
        return Span(name, offset, size) if isinstance(name, int) else prepared[name]

    steps = (
        PlanStep(region=region, code=code, spans=tuple(span(*each) for each in needs))
        for (region, code, _), needs in zip(cover, wanted, strict=True)
    )
    return Plan(steps=tuple(steps), programs={code: programs[code] for _, code, _ in cover}, storages=storages)

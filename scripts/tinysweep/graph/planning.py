"""Lays a model's buffers out for a cover of it by regions."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tinysweep.core.plan import ARENA, PREPARED, Plan, PlanStep, Port, Span, aligned_size, arena_offsets
from tinysweep.core.program import Limits, Program
from tinysweep.graph.model import Model, Signature, View, output_names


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
    signature = signature_of(model)
    spans = (*(view.span for view in model.outputs), *(port.span for port in (*signature.inputs, *signature.outputs)))
    storages = {storage: model.storages[storage] for storage, _, size in spans if size}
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
        wanted.append([*(view.span for view in views), *own])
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
    used = {code: programs[code] for _, code, _ in cover}
    return Plan(steps=tuple(steps), programs=used, storages=storages, shared=model.shared, **dict(signature))


def signature_of(model: Model) -> Signature:
    """Each port says whether it is direct. Outputs that were not returned, as a training step's, go by their number."""

    def flat(views: Iterable[tuple[str, View]]) -> tuple[Port, ...]:
        return tuple(Port(name=name, dtype=view.buffer.dtype, shape=None, span=view.span) for name, view in views)

    known = model.signature or Signature(inputs=flat(model.inputs.items()), outputs=())
    outputs = known.outputs or flat(zip(output_names([""] * len(model.outputs)), model.outputs, strict=True))
    sharers = Counter(port.span.storage for port in (*known.inputs, *outputs) if port.span.size)

    def marked(ports: Iterable[Port], fit: Container[int]) -> Iterator[Port]:
        for port in ports:
            storage, _, size = port.span
            is_alone = sharers[storage] == 1 and size == model.storages[storage]
            yield port.model_copy(update={"direct": is_alone and storage in fit and not port.fixed})

    unfit = known.unfit or ("" if known.inputs else "it has no named inputs")
    if model.symbolic:
        unfit = "it has kernels with several variables, which were tuned at one value of each"
    only_read = set(range(len(model.storages))) - model.written
    taken, given = tuple(marked(known.inputs, only_read)), tuple(marked(outputs, model.filled))
    return Signature(inputs=taken, outputs=given, unfit=unfit, stretch=known.stretch)

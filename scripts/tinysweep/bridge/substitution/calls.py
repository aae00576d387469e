"""Puts winners' launches where a schedule's kernels were."""

import hashlib
from collections.abc import Container, Sequence
from functools import partial
from itertools import starmap, zip_longest
from typing import NamedTuple

from tinygrad import dtypes
from tinygrad.uop.ops import Ops, UOp

from tinysweep.bridge.substitution.cover import Cover, Placement
from tinysweep.bridge.substitution.first_choices import FirstChoices
from tinysweep.bridge.substitution.misses import Miss, Misses
from tinysweep.bridge.substitution.offers import Offers
from tinysweep.bridge.substitution.programs import Programs, calls_of, is_winner
from tinysweep.bridge.substitution.runtimes import Runtimes
from tinysweep.bridge.substitution.schedules import ReadCall, Reader, storing
from tinysweep.bridge.substitution.trial import fault_of
from tinysweep.bridge.substitution.weights import Weights
from tinysweep.devices.cache import cached


class Substituted(NamedTuple):
    linear: UOp
    hits: int
    missed: list[Miss]
    own: Sequence[UOp] = ()  # scratch and prepared buffers, which the memory planner must leave alone
    setup: Sequence[UOp] = ()  # the calls that filled the prepared ones


class Substitution:
    def __init__(self, offers: Offers, runtimes: Runtimes, frozen: bool) -> None:
        self._offers, self._runtimes, self.fuses = offers, runtimes, offers.fuses
        self._device, self.frozen = runtimes.device.device, frozen
        self._reader, self._programs, self._misses = Reader(self._device), Programs(runtimes), Misses()
        self.weights = Weights(self._device)
        self._cover = Cover(offers, self.weights.is_weight)

    def ends_in_winner(self, linear: UOp) -> bool:
        """Whether its last kernel has a winner, or ends a region that has one. Nothing is counted, compiled or run."""
        return any(self._cover.may_end_with(self._reader.read(call)) for call in linear.src[-1:])

    def _shared_scratch(self, steps: Sequence[Placement]) -> list[UOp]:
        """Steps run one after another, so they can share all that no set-up has prepared."""

        def sizes(step: Placement) -> list[int]:
            program = step.winner.program
            return [size * (n not in program.prepared) for n, size in enumerate(program.scratch, len(step.arguments))]

        largest = (max(1, *each) for each in zip_longest(*map(sizes, steps), fillvalue=1))
        return [UOp.new_buffer(self._device, size, dtypes.uint8) for size in largest]

    def _fault(self, step: Placement, calls: Sequence[ReadCall]) -> str:
        """The verdict is kept for this machine."""
        [loaded], program = self._programs.load([(step.winner, step.wiring)]), step.winner.program
        trial = partial(fault_of, program, loaded, step.wiring, [calls[p].uop for p in step.places], self._device)
        key = "verdict", step.wiring.key, program.model_dump_json(), self._runtimes.winners.model_dump_json()
        binary = hashlib.sha256(self._runtimes.compile(program)).hexdigest()
        return cached(lambda: trial().encode(), *key, binary).decode()

    def _proved_steps(self, calls: Sequence[ReadCall], held: Container[UOp]) -> list[Placement]:
        """A first choice is checked before it is used, and one that fails makes way for others."""
        if not isinstance(offers := self._offers, FirstChoices):
            return self._cover.steps(calls, held, packs=False)
        is_jit = any(storage.op is Ops.PARAM for call in calls for each in call.arguments for storage in each.storages)
        while True:
            steps = self._cover.steps(calls, held, self.frozen and is_jit)
            if not (unproved := {id(step.winner): step for step in steps if id(step.winner) not in offers.faults}):
                return steps
            self._programs.load([(step.winner, step.wiring) for step in unproved.values()])  # side by side
            offers.faults |= {key: self._fault(step, calls) for key, step in unproved.items()}

    def apply(self, linear: UOp, held: Container[UOp]) -> Substituted:
        """`held` are the buffers that outlive the schedule. Any set-up that is due runs now."""
        calls = [self._reader.read(call) for call in linear.src]
        steps = self._proved_steps(calls, held)
        replaced: dict[int, Sequence[UOp]] = {place: () for step in steps for place in step.places}
        left = (c for place, c in enumerate(calls) if place not in replaced and not is_winner(c.uop.src[0]))
        causes = [(c.uop, self._cover.why_missed(c)) for c in left if c.uop.src[0].op in (Ops.SINK, Ops.PROGRAM)]
        missed = self._misses.of_schedule(causes)
        if not steps:
            return Substituted(linear, 0, missed)
        shared, setup = self._shared_scratch(steps), dict[tuple[UOp, ...], None]()
        own, programs = list(shared), self._programs.load([(step.winner, step.wiring) for step in steps])
        for (places, _, winner, arguments), loaded in zip(steps, programs, strict=True):
            prepared = self.weights.prepared(winner.program, loaded.setup, arguments) if loaded.setup else {}
            scratch = (prepared.get(number, buffer) for number, buffer in enumerate(shared, len(arguments)))
            buffers = [*(argument.uop for argument in arguments), *scratch]
            replaced[places[-1]] = calls_of(loaded.launches, buffers)
            setup[calls_of(loaded.setup, buffers)] = None
            own += prepared.values()
        new = tuple(each for place, call in enumerate(linear.src) for each in replaced.get(place, (call,)))
        taken = {argument.uop for step in steps for argument in step.arguments}
        holders = {variable: holder for variable, holder in self._reader.holders.items() if holder in taken}
        linear, own = linear.replace(src=(*starmap(storing, holders.items()), *new)), [*own, *holders.values()]
        return Substituted(linear, len(replaced), missed, own, [call for each in setup for call in each])

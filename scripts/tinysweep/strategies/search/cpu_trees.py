"""Where the CPU's model is wrong, as boosted trees have learnt from timed tilings. Mostly that is clang's vectoriser.

scripts/benchmarks/fit_search.py grows them with scikit-learn. They are stored as plain arrays, which any version reads.

They were grown on a Zen 4, on 6,342 timings of 39 kernels. On 1,007 timings of the benchmark's kernels, they raise the
guess's rank correlation from 0.59 to 0.81.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinysweep.strategies.search.cpu_model import WAY, WEIGHTS, guess, vectors
from tinysweep.strategies.search.footprints import elements, footprint
from tinysweep.strategies.search.tilings import LEAD, Floats, Ints, Space

FILE = Path(__file__).with_suffix(".json")
OPERANDS = 2


class Trees(NamedTuple):
    """A row for each tree. They are complete: node n has the children 2n + 1 and 2n + 2, and the leaves come last."""

    traits: Ints
    thresholds: Floats
    leaves: Floats

    @classmethod
    def of(cls, forest: Any) -> "Trees":
        """From a `GradientBoostingRegressor` that starts at zero. An early leaf stands for both its children."""
        rows = []
        for [grown] in forest.estimators_:
            tree, inner, level = grown.tree_, [], [0]
            for _ in range(forest.max_depth):
                inner += level
                pairs = ((node, side[node]) for node in level for side in (tree.children_left, tree.children_right))
                level = [node if child < 0 else child for node, child in pairs]
            thresholds = [float(f"{threshold:.5g}") for threshold in tree.threshold[inner]]
            leaves = np.round(forest.learning_rate * tree.value[level].ravel(), 4)
            rows.append((np.maximum(tree.feature[inner], 0), thresholds, leaves))
        return cls(*map(np.array, zip(*rows, strict=True)))

    def predict(self, traits: Floats) -> Floats:
        count, inner = self.traits.shape
        flat, rows = traits.astype(np.float32).ravel(), traits.shape[1] * np.arange(len(traits))[:, None]
        nodes, trees = np.zeros((len(traits), count), np.int64), np.arange(count)
        for _ in range(inner.bit_length()):
            places = nodes + trees * inner
            nodes = 2 * nodes + 1 + (flat.take(rows + self.traits.take(places)) > self.thresholds.take(places))
        errors: Floats = self.leaves.take(nodes - inner + trees * (inner + 1)).sum(1)
        return errors


@cache
def shipped() -> Trees:
    return Trees(**{name: np.array(rows) for name, rows in json.loads(FILE.read_bytes()).items()})


def _twos(numbers: Ints) -> Ints:
    """The power of two that divides them, up to the widest vector."""
    return np.gcd(numbers, 16)


def _operand(space: Space, strides: Ints, own: Ints, along: int) -> list[Floats | int]:
    tile, kept = footprint(strides, own), own[:, space.outputs]
    contiguous = np.where(strides == 1, own, 1)
    return [
        *(min(strides[along], 3), space.is_masked(strides), min(strides[space.sums[-1:]].sum(), 3)),
        *(elements(strides, own), tile.run, tile.rows, np.gcd(tile.pitch, WAY) * (tile.pitch > 0)),
        *(_twos(contiguous[:, space.outputs].prod(1)), _twos(contiguous[:, space.sums].prod(1))),
        kept[:, strides[space.outputs] > 0].prod(1),
    ]


def traits(space: Space, designs: Ints, terms: dict[str, Floats]) -> Floats:
    """A row for each design. None grows with the kernel's size, so that they carry over to other shapes."""
    own, kept, body = space.own(designs), space.kept(designs), space.body(designs)
    turns = (space.sizes // own)[:, space.sums].prod(1)
    along, lanes, widened = vectors(space, designs, turns)
    points = space.sizes.prod(dtype=float) / (1 + terms["threaded"] * (space.limits.units - 1))
    # The operand that moves with the stores comes first.
    read = sorted(space.strides[1:], key=lambda row: (not space.in_sum(row), not row[along], -np.count_nonzero(row)))
    operands = [*read, *[0 * space.sizes] * OPERANDS][:OPERANDS]
    whole = (own == space.sizes)[:, space.sums]
    columns = [
        *(terms[name] / points for name in terms if name not in ("threaded", "padded", "fragile")),
        *(
            terms["threaded"],
            terms["padded"],
            guess(terms, WEIGHTS) * 1e3 / points,
            space.work.max(1, initial=0).sum(),
        ),
        *(own[:, along], _twos(own[:, along]), kept // own[:, along], _twos(kept // own[:, along]), kept, _twos(kept)),
        *(body, body // kept, own[:, space.sums[-1:]].prod(1), own[:, space.sums[:1]].prod(1), whole.sum(1)),
        *(np.minimum(turns, 64), lanes, widened, (own[:, space.outputs] > 1).sum(1), len(space.sums)),
        *(own[:, space.masked].prod(1), (own == space.sizes)[:, along], own[:, space.outputs[:1]].prod(1)),
        *(designs[:, LEAD] == along, designs[:, LEAD] == 0),
        *(column for strides in operands for column in _operand(space, strides, own, along)),
    ]
    return np.column_stack([np.broadcast_to(column, len(designs)) for column in columns]).astype(float)

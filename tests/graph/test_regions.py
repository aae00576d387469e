import numpy as np
import pytest

from tinysweep.graph.ast import Ast, Buffer, Node
from tinysweep.graph.model import View
from tinysweep.graph.regions import Scheduled, find_regions

BUFFER = Buffer(4, "float32")
NODES = [Node("CONST", "weakint", arg=4), Node("RANGE", "weakint", (0,), (0, "LOOP"))]
NODES += [
    node for s in range(3) for node in (Node("PARAM", "float32", arg=s), Node("INDEX", "float32", (2 + 2 * s, 1)))
]
NODES += [Node("MUL", "float32", (5, 7)), Node("STORE", "void", (3, 8))]
TIMES = Ast(nodes=tuple(NODES), buffers=(BUFFER,) * 3)


def schedule(text):
    """`c=ab` multiplies a and b into c, `c:a` is a copy, and a capital is the second half of its letter's storage."""

    def view(letter):
        return View(storage=ord(letter.lower()), offset=16 * letter.isupper(), buffer=BUFFER)

    return [Scheduled(TIMES if "=" in call else None, [*map(view, call[0] + call[2:])]) for call in text.split()]


def regions(text, held=""):
    return {found.places: found for found in find_regions(schedule(text), set(map(ord, held)), lambda _: True)}


@pytest.mark.parametrize(
    ("text", "held", "outside"),
    [("c=ab d=cb", "", "dab"), ("c=ab d=cb", "c", "cdab"), ("c=ab d=cb e:c", "", "cdab"), ("c=ab d=aa", "", "cdab")],
)
def test_a_buffer_is_internal_only_if_nobody_else_can_see_it(text, held, outside):
    assert "".join(chr(view.storage) for view in regions(text, held)[0, 1].views) == outside


@pytest.mark.parametrize(
    ("text", "places", "is_region"),
    [
        ("c=ab x=yz d=cb", (0, 2), True),
        ("c=ab x=cz d=cb", (0, 2), False),  # the first would run too late for the second
        ("c=ab a=yz d=cb", (0, 2), False),  # or would read what the second overwrote
        ("c=ab x:c d=cb", (0, 2), False),
        ("c=ab x=yz", (0, 1), False),
        ("c=ab a=cb", (0, 1), False),
        ("c=ab c=bb", (0, 1), False),
        ("c=cb d=cb", (0, 1), False),
        ("c=ab d=Cb", (0, 1), False),
        ("c=ab d=cA", (0, 1), True),
    ],
)
def test_a_region_changes_no_order_that_matters(text, places, is_region):
    assert (places in regions(text)) == is_region


def test_the_key_follows_the_wiring_and_not_the_names():
    keys = [
        regions(text, held)[0, 1].wiring.key
        for text, held in [("c=ab d=cb", ""), ("z=xy w=zy", ""), ("c=ab d=ca", ""), ("c=ab d=cb", "c")]
    ]
    assert keys[0] == keys[1]
    assert len({TIMES.key, *keys}) == 4


def test_a_later_kernel_inherits_an_earlier_ones_error():
    wiring = regions("c=ab d=ce")[0, 1].wiring
    a, b, e = np.float32([[0.1, 0.2, 0.3, 2], [0.7, 0.7, 0.7, 3], [1, 2, 1024, 4]])
    [output] = wiring.evaluate([np.zeros(4, np.float32), a, b, e]).values()
    np.testing.assert_array_equal(output.expected, a.astype(float) * b * e)
    assert (np.abs(a * b * e - output.expected) <= output.error).all()
    assert (output.error[:3] > 1.9 * np.finfo(np.float32).eps * output.expected[:3]).all()
    assert output.error[3] == 0

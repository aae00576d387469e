import pytest

from tinysweep.core.opts import Opt, expand, opts_text, says_staged

LIST = (Opt("TC", (0, -1, 2, 1)), Opt("UPCAST", (0, 4)), Opt("NOLOCALS"))


@pytest.mark.parametrize(
    "texts",
    [
        ["TC 0 -1 2 1", "UPCAST 0 4", "NOLOCALS"],
        ["tc 0 -1 2 1; upcast  0 4, NoLocals"],
        [opts_text(LIST)],
        [
            "[Opt(op=OptOps.TC, axis=0, arg=(-1, 2, 1)), Opt(op=OptOps.UPCAST, axis=0, arg=4), "
            "Opt(op=OptOps.NOLOCALS, axis=None, arg=None)]"
        ],
        ["opt(optops.tc, 0, (-1,2,1))", "Opt(op=OptOps.UPCAST", "axis=0", "arg=4)", "Opt(OptOps.NOLOCALS)"],
    ],
)
def test_a_list_reads_the_same_however_it_was_written_or_split_by_yaml(texts):
    assert expand(texts) == [(LIST, {})]


def test_config_text_can_be_pasted_back():
    assert expand([opts_text(())]) == [((), {})]
    assert expand([text := opts_text(LIST, staged=True)]) == [(LIST, {})]
    assert says_staged([text])


def test_a_grid_is_every_combination_and_has_a_limit():
    grid = expand(["UPCAST {0,1} 2", "UNROLL 0 {2,4,8}"])
    assert len({opts for opts, _ in grid}) == 6
    assert grid[-1] == ((Opt("UPCAST", (1, 2)), Opt("UNROLL", (0, 8))), {"UPCAST axis": 1, "UNROLL 0": 8})
    with pytest.raises(ValueError, match="limit is 10,000"):
        expand(["UPCAST 0 {1,2,3,4,5,6,7,8,9,10}"] * 5)


@pytest.mark.parametrize("text", ["UPCAST", "UPCAST 0 4 4", "UPCAST 0 x", "UPCAST 0 {}", "UPCAST 0 {2", "THREAD all 2"])
def test_a_malformed_opt_is_refused(text):
    with pytest.raises(ValueError, match=r"UPCAST|THREAD"):
        expand([text])

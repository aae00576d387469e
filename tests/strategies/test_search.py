import itertools

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor

from harness import CL, CPU, CUDA
from tinysweep.core.candidate import Axis
from tinysweep.core.opts import opts_text, says_staged
from tinysweep.core.program import Limits
from tinysweep.strategies.search import cpu_model, cpu_trees
from tinysweep.strategies.search.belief import Belief
from tinysweep.strategies.search.footprints import elements
from tinysweep.strategies.search.tilings import Space

GPU = Limits(language="cuda", arch="sm_90", units=132, local_threads=1024)
CORES = Limits(language="c", arch="x86_64", units=2, cache_bytes=(32768, 524288), vector_bytes=32, vector_registers=16)


def matmul(limits, m=96, n=64, k=48):
    output = "GLOBAL" if limits.local_threads else "LOOP"
    axes = (m, output, (n, k, 0)), (n, output, (1, 0, 1)), (k, "REDUCE", (0, 1, n))
    return Space((), tuple(Axis(*axis, work=(1,)) for axis in axes), limits)


@pytest.mark.parametrize("limits", [GPU, CORES])
def test_each_plan_has_its_own_opt_list_and_is_read_back_from_it(limits):
    space, rng = matmul(limits), np.random.default_rng(0)
    designs = space.neighbours(space.draw(300, rng), 300, rng)
    tilings = [space.tiling(design) for design in designs]
    assert len(set(tilings)) == len(designs) > 50
    assert [space.tiling(space.read(tiling, rng)[0]) for tiling in tilings] == tilings


@pytest.mark.parametrize(
    ("strides", "extents"), [((64, 1, 64, 1), (2, 4, 3, 3)), ((1, 0, 48), (8, 4, 2)), ((2, 1, 128, 64), (4, 3, 2, 3))]
)
def test_the_elements_that_windows_share_are_counted_once(strides, extents):
    addresses = {np.dot(point, strides) for point in itertools.product(*map(range, extents))}
    assert elements(np.array(strides), np.array([extents])) == len(addresses)


@pytest.mark.parametrize("limits", [GPU, CORES])
def test_measurements_correct_the_model_for_tilings_that_were_not_tried(limits):
    space, rng = matmul(limits), np.random.default_rng(0)
    belief = Belief([space])
    tried, rest = np.split(rng.permutation(space.draw(400, rng)), [40])

    def truth(designs):  # a device that dislikes unrolling more than the model knows
        return belief.describe(0, designs).guesses + 0.15 * np.log2(space.own(designs)[:, 2])

    before = np.std(belief.expected(belief.describe(0, rest)) - truth(rest))
    belief.learn(belief.describe(0, tried), np.exp(truth(tried)))
    assert np.std(belief.expected(belief.describe(0, rest)) - truth(rest)) < 0.6 * before


def test_stored_trees_predict_what_scikit_learn_does():
    rng = np.random.default_rng(0)
    traits = rng.integers(0, 9, (300, 6)).astype(float)
    errors = np.sin(traits[:, 0]) * (traits[:, 3] > 6)  # so simple that some branches end early
    forest = GradientBoostingRegressor(init="zero", n_estimators=8, max_depth=5).fit(traits, errors)
    assert cpu_trees.Trees.of(forest).predict(traits) == pytest.approx(forest.predict(traits), abs=1e-3)


def test_the_shipped_trees_were_grown_on_the_present_traits():
    space = matmul(CORES)
    designs = space.draw(50, np.random.default_rng(0))
    traits = cpu_trees.traits(space, designs, cpu_model.terms(space, designs))
    assert cpu_trees.shipped().traits.max() == traits.shape[1] - 1
    assert cpu_trees.shipped().predict(traits).std() > 0.1


@pytest.mark.parametrize("device", [CPU, CL, CUDA])
def test_search_proposes_only_lists_that_apply_and_that_can_be_pasted_back(lab, device):
    lab.configure(devices=[device]).workload("normal(1, 2, 6, 11).conv2d(normal(4, 2, 1, 3), padding=(0, 1))")
    sweep = lab.strategy("s", kind="search", seconds=2.5).sweep()["s"]
    unstaged = {row.status for row in sweep.measurements if not says_staged([row.config])}
    assert unstaged <= {"ok", "too_slow", "duplicate"}
    best = sweep.finalists[0]
    lab.configure(strategies=[]).strategy("pasted", kind="opts", configs={"p": best.measurement.config})
    assert lab.sweep()["pasted"].finalists[0].program == best.program


@pytest.mark.parametrize("method", ["guided", "survey", "random"])
def test_search_ends_when_it_has_tried_every_tiling(lab, method):
    lab.configure(device_defs={"cpu": {"threads": 1}}).workload("normal(3, 2).sum(1)")
    sweep = lab.strategy("s", kind="search", method=method, seconds=300).sweep()["s"]
    assert sweep.cut_short == ()
    lists = [(), ("UNROLL 0 2",), ("UPCAST 0 3",), ("UPCAST 0 3", "UNROLL 0 2")]
    assert {row.config for row in sweep.measurements} == {", ".join(each) or opts_text(()) for each in lists}


@pytest.mark.parametrize("device", [CPU, CL])
def test_search_takes_kernels_of_every_build(lab, device):
    model = """
        def build():
            copy, fill = normal(4, 6).T.contiguous(), Tensor.arange(12).float().contiguous()
            return [copy, fill, normal(6, 4).sum(1).max(), normal(1) + 1, normal(4, 6).sum(1) * normal(4, 2).max(1)]
    """
    sweep = lab.configure(devices=[device]).workload(model).strategy("s", kind="search", seconds=1e-3).sweep()["s"]
    assert sweep.notes == ()
    assert {row.kernel for row in sweep.measurements} == {k.index for k in lab.scheduled.kernels if k.shape}

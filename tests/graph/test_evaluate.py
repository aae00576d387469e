"""The NumPy reference agrees with tinygrad across its operations, and the matcher reads what was meant."""

from functools import partial

import numpy as np
import pytest

from harness import PRELUDE, use_tinygrad_here
from tinysweep.bridge.lowering import maths_of
from tinysweep.bridge.tracing import Trace
from tinysweep.bridge.uops import import_ast
from tinysweep.graph import bounded, forks, pieces, sums
from tinysweep.graph import evaluate as evaluation
from tinysweep.graph.axes import Unmatched
from tinysweep.graph.drift import Drifting
from tinysweep.graph.match import match
from tinysweep.graph.regions import Wiring
from tinysweep.measure.verify.cases import load_case, save_case

MODELS = {
    "attention": "normal(2, 4, 8).scaled_dot_product_attention(normal(2, 4, 8), normal(2, 4, 8), is_causal=True)",
    "random": "(Tensor.manual_seed(0), Tensor.randn(50) + 1)[1]",
    "look_up": "normal(100, 8)[Tensor([1, 5, -1])]",
    "scan": "normal(600).cumsum()",
    "joined": "normal(3, 4).cat(normal(2, 4)).pad((1, 1)).flip(0)",
    "power": "normal(30).abs() ** normal(30) + Tensor.arange(30).sin()",
    "pooling": "normal(1, 2, 8, 8).max_pool2d(3, 2, padding=1).avg_pool2d()",
    "symbolic": "normal(20, 4)[:__import__('tinygrad').Variable('n', 1, 20).bind(7)].sum(0)",
    "integers": "(given([[7, -7, 9]], 'int32') // 2 % 3 << 2) ^ 5",
    "bfloat16": "normal(9, 9).cast('bfloat16').contiguous().float().sum(1)",
    "product": "normal(5, 6).prod(1).erf()",
    "convolution": "normal(2, 4, 9, 9).conv2d(normal(6, 2, 3, 3), groups=2, stride=2, padding=1)",
}


def tensor_of(text):
    use_tinygrad_here()
    names = {}
    exec(PRELUDE, names)
    return eval(text, names).contiguous()


def asts_of(text):
    trace, output = Trace(), tensor_of(text)
    trace.add(*output.linear_with_vars())
    return trace, output


@pytest.mark.parametrize("name", MODELS)
def test_the_reference_computes_what_tinygrad_does_even_in_small_blocks(name, monkeypatch):
    monkeypatch.setattr(evaluation, "BLOCK", 2000)
    monkeypatch.setattr(pieces, "PIECE", 7)
    trace, output = asts_of(MODELS[name])
    model, data = trace.model([output], {}), dict(trace.arrays())
    storages = [data.get(f"storage/{n}", np.zeros(size, np.uint8)).copy() for n, size in enumerate(model.storages)]
    for call in model.calls:
        buffers = [view.of(storages[view.storage]) for view in call.views]
        for slot, result in evaluation.evaluate(maths_of(model.asts[call.ast]), buffers).items():
            buffers[slot][:] = result.expected
    got = model.outputs[0].of(storages[model.outputs[0].storage])
    np.testing.assert_allclose(got, tensor_of(MODELS[name]).numpy().ravel(), rtol=1e-4, atol=1e-4)


def test_rounding_to_float16_gives_numpy_s_bits_at_every_value_and_tie():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        every = np.concatenate([np.sort(halves[np.isfinite(halves)]).astype(np.float64), [65536, 1e300]])
        ties = (every[1:] + every[:-1]) / 2
        values = np.concatenate([every, ties, -ties, ties * (1 + 1e-15), ties * (1 - 1e-15), [-np.inf, -1e-300]])
        (got, bits), wanted = bounded.nearest(values, "float16"), values.astype(np.float16)
        assert np.isnan(bounded.nearest(np.array([np.nan]), "float16")[0]).all()
    assert got.tobytes() == wanted.astype(np.float64).tobytes()
    assert not ((bits ^ wanted.view(np.uint16)) & 1)[np.isfinite(wanted)].any()


def test_blocks_in_forks_and_products_on_threads_change_no_value_and_no_bound(monkeypatch):
    monkeypatch.setattr(evaluation, "BLOCK", 300)
    monkeypatch.setattr(forks, "WORTH_A_FORK", 1)
    monkeypatch.setattr(sums, "THREAD_PRODUCTS", 1)
    trace, output = asts_of("(normal(60, 9) @ normal(9, 50)).exp()")
    [ast], rng = trace.model([output], {}).asts, np.random.default_rng(0)
    buffers = [rng.random(buffer.size, np.float32) for buffer in ast.buffers]
    alone = evaluation.evaluate(ast, buffers)[0]
    with forks.sharing(4, 8e9):
        shared = evaluation.evaluate(ast, buffers)[0]
    assert shared.written.all()
    assert not shared.expected.flags.owndata
    np.testing.assert_allclose([shared.expected, shared.error], [alone.expected, alone.error], rtol=1e-12)


def test_drawn_data_that_leaves_the_domain_about_as_often_as_real_data_is_kept(tmp_path):
    trace, output = asts_of("normal(400).log()")
    [ast], real = trace.model([output], {}).asts, np.arange(400, dtype=np.float32) - 140.5
    save_case(tmp_path, ast, Wiring.of(ast), [np.zeros_like(real), real])
    assert load_case(tmp_path).data_sets == ("real", "signs")  # `negative` gives nothing but NaN


@pytest.mark.parametrize("kind", [evaluation.Evaluation, partial(Drifting, lean=1)])
def test_a_table_of_an_activation_changes_no_value_and_no_bound(kind):
    trace, output = asts_of("normal(300, dtype='float16').erf()")
    [ast], x = trace.model([output], {}).asts, np.linspace(-9, 9, 300).astype(np.float16)
    plain = evaluation.evaluate(ast, [x, x], kind)[0]
    own = kind(ast, [x, x], {ast.find("RANGE")[0]: np.arange(300)})
    values, errors = own._from_table(ast.nodes[ast.find("STORE")[0]].src[1])
    np.testing.assert_array_equal([values, 0 * values if errors is None else errors], [plain.expected, plain.error])


def test_a_scaled_product_of_halves_is_summed_without_forming_its_terms(monkeypatch):
    trace, output = asts_of("(normal(40, 16, dtype='float16') * 0.5) @ (normal(16, 50, dtype='float16') * 0.25)")
    [ast], sizes, contract = trace.model([output], {}).asts, [], sums.contract
    monkeypatch.setattr(
        evaluation.Evaluation,
        "contract",
        lambda _, *args: (sizes.extend(x.value.size for x in args[:2]), contract(*args))[1],
    )
    got = evaluation.evaluate(ast, [np.ones(buffer.size, buffer.dtype) for buffer in ast.buffers])[0].expected
    assert (sorted(sizes), set(got)) == ([640, 800], {2})


@pytest.mark.parametrize("name", ["attention", "random", "convolution"])
def test_a_stored_ast_is_the_very_one_that_tinygrad_scheduled(name):
    trace, output = Trace(), tensor_of(MODELS[name])
    linear, variables = output.linear_with_vars()
    trace.add(linear, variables)
    model = trace.model([output], {})
    stored = [type(ast).model_validate_json(ast.model_dump_json()) for ast in model.asts]
    sinks = [call.src[0] for call in linear.src if call.src[0].op.name == "SINK"]
    assert [import_ast(stored[call.ast], "CPU").key for call in model.calls] == [sink.key for sink in sinks]


def only_problem(text):
    trace, output = asts_of(text)
    [ast] = trace.model([output], {}).asts
    return match(ast)


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("normal(5, 7).T @ normal(5, 3)", {"m": 7, "n": 3, "k": 5, "batch": (1, 1)}),
        ("normal(6, 5) @ normal(5)", {"m": 1, "n": 6, "k": 5}),
        (
            "(normal(2, 3, 8, 5) @ normal(2, 3, 5, 4)).transpose(1, 2).reshape(2, 8, 12)",
            {"m": 8, "n": 4, "batch": (2, 3)},
        ),
        ("normal(1, 6, 4, 5).conv2d(normal(3, 6, 1, 1))", {"m": 3, "n": 20, "k": 6}),
        ("normal(1, 6, 4, 5).conv2d(normal(3, 6, 1, 1)).permute(0, 2, 3, 1)", {"m": 20, "n": 3, "k": 6}),
        (
            "normal(1, 4, 8, 9).conv2d(normal(4, 1, 7, 7), groups=4, padding=3)",
            {"groups": 4, "in_channels": 1, "padding": (3, 3)},
        ),
        (
            "normal(1, 2, 8, 8).conv2d(normal(3, 2, 3, 3), stride=2)",
            {"in_size": (8, 8), "out_size": (3, 3), "stride": (2, 2)},
        ),
        ("normal(1, 2, 9, 11).conv2d(normal(3, 2, 3, 3), stride=2, padding=(0, 1, 1, 0))", {"padding": (1, 0)}),
        (
            "normal(1, 4, 9, 11).conv2d(normal(5, 4, 3, 2), dilation=2).flatten(1)",
            {"dilation": (2, 2), "window": (3, 2)},
        ),
        ("normal(1, 3, 8, 8).conv2d(normal(5, 3, 4, 4), stride=4)", {"in_channels": 3, "stride": (4, 4)}),
        ("normal(1, 288, 36, 36).conv2d(normal(8, 288, 3, 3), stride=2)", {"in_channels": 288, "in_size": (36, 36)}),
        ("normal(1, 9, 9, 4).permute(0, 3, 1, 2).conv2d(normal(5, 4, 3, 3))", {"in_channels": 4, "in_size": (9, 9)}),
        ("normal(2, 4, 19).conv2d(normal(5, 4, 3), padding=1)", {"batch": 2, "in_size": (1, 19), "window": (1, 3)}),
    ],
)
def test_products_and_convolutions_are_read_from_the_ast(text, fields):
    problem = only_problem(text)
    assert {name: getattr(problem, name) for name in fields} == fields


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("normal(4, 4).sum(1)", "not one sum of products"),
        ("(normal(4, 4) * normal(4, 4)).sum(1)", "nothing is reused"),
        ("normal(4, 4).flip(0) @ normal(4, 4)", "flipped"),
        ("normal(4, 6).roll(1, 1) @ normal(6, 4)", "not a strided view"),
        ("(normal(4, 4) @ normal(4, 4)).sin()", "epilogue has SIN"),
        ("given(np.ones((4, 4)), 'int32') @ given(np.ones((4, 4)), 'int32')", "sums in int32"),
    ],
)
def test_other_kernels_are_declined_with_a_reason(text, reason):
    with pytest.raises(Unmatched, match=reason):
        only_problem(text)


def test_a_level_row_among_many_is_allowed_what_a_running_sum_loses_and_the_others_no_more():
    terms = np.random.default_rng(0).standard_normal((300, 12544)).astype(np.float32)
    [dead, *_] = set(range(300)) - set(sums._sample(*terms.shape))
    before = sums.reduce_rows("ADD", bounded.Bounded(terms.astype(float)), "float32")
    terms[dead] = -0.26790795
    value, error = sums.reduce_rows("ADD", bounded.Bounded(terms.astype(float)), "float32")
    assert (abs(terms.cumsum(axis=1)[:, -1] - value) <= error).all()
    assert np.delete(error / before.error, dead).max() < 20 < error[dead] / before.error[dead]

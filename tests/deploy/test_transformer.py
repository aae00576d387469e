"""The library's rows and attention under `tuned`, inside tinygrad's own schedule."""

from importlib import metadata

import numpy as np
from tinygrad import Context, GlobalCounters

import tinysweep
from families.fusing import normal
from harness import use_tinygrad_here
from tinysweep.core.winners import DeviceWinners, Winner, Winners
from tinysweep.devices import host
from tinysweep.graph.match.fused import match_fused
from tinysweep.graph.match.kernel import match_kernel
from tinysweep.graph.regions import Scheduled, find_regions
from tinysweep.kernels import offers


def block(x):
    heads = x.layernorm().contiguous().reshape(1, 12, 2, 16).transpose(1, 2)
    return heads.scaled_dot_product_attention(heads, heads, is_causal=True).contiguous()


def first_offers(model, limits):
    def matched(found):
        asts = found.wiring.asts
        return match_fused(asts, [match_kernel(ast).problem for ast in asts], found.wiring.slots)

    calls = [Scheduled(model.asts[call.ast], call.views) for call in model.calls]
    for found in find_regions(calls, {view.storage for view in model.outputs}, lambda found: matched(found).may_grow):
        if problem := matched(found).problem:
            family, params = offers(problem, limits)[0][0]
            program, parts = family.build(problem, limits, params, len(found.views)), [a.key for a in found.wiring.asts]
            names = {"name": problem.kind, "strategy": "library", "config": ""}
            yield found.wiring.key, Winner(**names, time_us=1, program=program, parts=parts, gain_us=len(parts) ** 2)


def test_a_norm_and_an_attention_are_one_launch_each(tmp_path):
    use_tinygrad_here()
    x, limits = normal(1, 12, 32), host.limits(1)
    expected, plain = block(x).numpy(), dict(first_offers(tinysweep.capture(block, x).model, limits))
    machine = {"definition": {"target": "CPU"}, "hardware": host.processor(), "limits": limits, "compiler": ""}
    winners = DeviceWinners(**machine, tinygrad=metadata.version("tinygrad"), plain=plain)
    Winners(devices={"cpu": winners}).save(tmp_path / "winners.json")
    with Context(NO_MEMORY_PLANNER=0), tinysweep.tuned(tmp_path / "winners.json"):
        GlobalCounters.reset()
        result = block(x).realize()
        assert GlobalCounters.kernel_count == 2
    np.testing.assert_allclose(result.numpy(), expected, atol=1e-5)

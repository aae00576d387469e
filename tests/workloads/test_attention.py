"""`kind: attention`."""

from importlib.util import find_spec

import numpy as np
import pytest
from pydantic import ValidationError

from harness import use_tinygrad_here
from tinysweep.config.workloads import AttentionDef
from tinysweep.devices.cpu.launcher import CpuLauncher

SMALL = {"kind": "attention", "heads": 4, "kv_heads": 2, "length": 24, "head_size": 16, "causal": True}


def test_it_is_swept_as_one_region_and_held_against_a_runtime(lab):
    lab.configure(workloads=["a"], workload_defs={"a": SMALL}).strategy("lib", kind="library", seconds=0.5)
    sweep, timing = lab.sweep()["lib"], lab.time()
    [region] = timing.regions
    assert (region.kernels, region.fused.kind, region.fused.causal) == ((0, 1, 2, 3), "attention", 0)
    assert region.index in {entry.measurement.kernel for entry in sweep.finalists}
    assert timing.tuned.status == timing.peers[0].status == "ok"


def test_groups_must_be_equal():
    with pytest.raises(ValidationError, match=r"kv_heads \(3\) does not divide heads \(4\)"):
        AttentionDef(**SMALL | {"kv_heads": 3})


@pytest.mark.skipif(not find_spec("torch"), reason="it needs `torch`")
def test_pytorchs_peer_computes_the_same_and_declines_a_back_end_that_cannot():
    use_tinygrad_here()
    from tinysweep.peers.tail import Unsuited
    from tinysweep.peers.torch_attention import attention_peer
    from tinysweep.workloads.attention import build

    built = build(definition := AttentionDef(**SMALL))
    given = definition, built.onnx_inputs, "cpu", CpuLauncher(1).foreign
    np.testing.assert_allclose(attention_peer(*given, "FLASH_ATTENTION").results(), built.reference(), atol=1e-5)
    with pytest.raises(Unsuited):
        attention_peer(*given, "CUDNN_ATTENTION")

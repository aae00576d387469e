import asyncio
import gc
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from tinygrad import Context, Tensor, TinyJit, Variable
from tinygrad.engine.realize import runtime_cache

import tinysweep
from harness import use_tinygrad_here
from test_formats import holds
from tinysweep.core.errors import UserError
from tinysweep.core.program import Launch, Limits, Program
from tinysweep.deploy.winners import DeviceWinners, Winner, Winners
from tinysweep.devices import host

# It stands for x * 2 on 8 floats. It adds MARK, so that a test can tell who ran, and notes each part's thread.
SOURCE = """
unsigned long pthread_self(void);
int usleep(unsigned);
static volatile int started[2];
void first(float *x, float *doubled, unsigned long *who, int part) {
  for (int i = 4 * part; i < 4 * part + 4; i++) doubled[i] = 2 * x[i];
  who[part] = pthread_self();
  started[part] = 1;
#ifdef MEET
  for (int tries = 0; tries < 20000 && !started[1 - part]; tries++) usleep(1000);
#endif
}
void second(float *out, float *doubled, unsigned long *who) {
  for (int i = 0; i < 8; i++) out[i] = doubled[i] + MARK;
}
"""
LAUNCHES = (
    Launch(entry="first", args=(1, 2, 3), global_size=(2, 1, 1), call="thread"),
    Launch(entry="second", args=(0, 2, 3)),
)
VALUES = np.arange(8, dtype=np.float32)


@pytest.fixture(autouse=True)
def _tinygrad():
    use_tinygrad_here()
    with Context(NO_MEMORY_PLANNER=0):
        yield


def double(x):
    return (x * 2).contiguous()


def given(shift=0):
    return Tensor(VALUES + shift).realize()


def mark(tensor, shift=0):
    [found] = set(tensor.numpy() - 2 * (VALUES + shift))
    return found


def marking(text):
    program = Program(source=f"#define MARK {text}\n{SOURCE}", launches=LAUNCHES, scratch=(32, 16))
    key = tinysweep.capture(double, given()).model.asts[0].key
    return {key: Winner(name="E_8", strategy="mine", config="", time_us=1, program=program)}


@pytest.fixture
def winners(tmp_path):
    def write(text="100", **changes):
        fields = {"definition": {"target": "CPU"}, "hardware": host.processor(), "limits": host.limits(2)}
        fields |= {"compiler": "", "tinygrad": metadata.version("tinygrad"), "plain": marking(text), **changes}
        Winners(devices={"cpu": DeviceWinners(**fields)}).save(tmp_path / "winners.json")
        return tmp_path / "winners.json"

    return write


def test_winners_run_inside_the_block_and_other_kernels_are_misses(winners):
    assert mark(double(given())) == 0
    with tinysweep.tuned(winners()) as applied:
        assert mark(double(given())) == 100
        assert (given() + 1).tolist() == (VALUES + 1).tolist()
    assert mark(double(given())) == 0
    assert (applied.hits, applied.misses) == (1, 1)


def test_an_exception_restores_tinygrad_too(winners):
    with pytest.raises(KeyError), tinysweep.tuned(winners()):
        raise KeyError
    assert mark(double(given())) == 0


@pytest.mark.skipif(host.all_threads() < 2, reason="one processor")
def test_parts_run_on_real_threads(winners):
    with tinysweep.tuned(winners("(who[0] != who[1])\n#define MEET")):
        assert mark(double(given())) == 1


def test_one_thread_runs_every_part_where_that_is_asked_for(winners):
    with tinysweep.tuned(winners("(who[0] == pthread_self() && who[1] == who[0])"), threads=1):
        assert {mark(double(given())) for _ in range(20)} == {1}


def test_winners_of_a_sibling_processor_are_used_with_one_warning(winners):
    with pytest.warns(UserWarning, match="tuned on Sibling") as caught, tinysweep.tuned(winners(hardware="Sibling")):
        assert [mark(double(given())) for _ in range(2)] == [100, 100]
    assert [warning.filename for warning in caught] == [__file__]


def test_a_tinyjits_winners_are_one_call_that_follows_its_buffers_and_is_freed_with_it(winners):
    step = TinyJit(lambda x: double(double(x)))
    with tinysweep.tuned(winners("0")):
        x = given()
        for _ in range(5):
            x = step(x)  # its own output, so that tinygrad has to copy it
        assert x.tolist() == (4**5 * VALUES).tolist()
        step.captured.free_intermediates()
        kept = [given(shift) for shift in range(3)]
        assert [step(each).tolist() for each in kept] == [(4 * (VALUES + shift)).tolist() for shift in range(3)]
    [call] = step.captured.linear.src
    assert (key := (call.src[0].key, "CPU")) in runtime_cache
    del call, step
    gc.collect()
    assert key not in runtime_cache


def test_a_tinyjit_replays_winners_on_new_inputs_and_keeps_them(winners):
    step = TinyJit(lambda x: double((x + 1).contiguous()))
    with tinysweep.tuned(winners()) as applied:
        assert [mark(step(given(shift)), shift + 1) for shift in range(4)] == [100] * 4
    assert (applied.hits, applied.misses) == (2, 2)
    step.captured.free_intermediates()
    assert mark(step(given()), 1) == 100
    with pytest.raises(UserError, match="cannot be pickled"):
        pickle.dumps(step)


def test_a_tinyjit_from_before_the_block_is_reported_until_it_is_reset(winners):
    step = TinyJit(double)
    step(given()), step(given())
    with tinysweep.tuned(winners()) as applied:
        with pytest.warns(UserWarning, match="reset") as warned:
            assert mark(step(given())) == mark(step(given())) == 0
        assert (len(warned), warned[0].filename, applied.misses) == (1, __file__, 1)
        step.reset()
        assert [mark(step(given())) for _ in range(3)] == [100] * 3


def test_a_later_block_has_its_own_winners_and_the_inner_of_two_comes_first(winners, tmp_path):
    first = winners("1").rename(tmp_path / "first.json")
    second = winners("2")
    with tinysweep.tuned(first) as outer:
        assert mark(double(given())) == 1
        with tinysweep.tuned(second):
            assert mark(double(given())) == 2
    assert (outer.hits, outer.misses) == (1, 0)


def test_overlapping_tasks_each_have_their_own_winners_and_restore_tinygrad(winners, tmp_path):
    paths, marks = [winners(text).rename(tmp_path / text) for text in "12"], []

    async def serve(path, turns):
        with tinysweep.tuned(path) as applied:
            for _ in range(turns):
                await asyncio.sleep(0)
                marks.append(mark(double(given())))
        return applied.hits

    async def both():
        return await asyncio.gather(serve(paths[0], 1), serve(paths[1], 2))

    assert (asyncio.run(both()), marks) == ([1, 2], [1, 2, 2])
    assert mark(double(given())) == 0


def test_a_thread_without_a_block_of_its_own_has_the_open_blocks_winners(winners):
    with tinysweep.tuned(winners()), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: mark(double(given()))).result() == 100


def test_the_later_of_two_threads_keeps_its_compiler_and_leaves_no_patch(winners):
    run_as_user(
        f"""if True:
        from concurrent.futures import ThreadPoolExecutor
        import tinysweep
        from tinygrad import Tensor, schedule
        from tinygrad.engine import jit
        from tinygrad.helpers import PARALLEL
        from tinygrad.runtime.support.compiler_cpu import ClangCompiler
        def state():
            planners = schedule.memory_plan_rewrite, jit.memory_plan_rewrite
            return planners, jit.CapturedJit.__call__, ClangCompiler.compile, PARALLEL.value
        before, first, other = state(), tinysweep.tuned({str(winners())!r}), ThreadPoolExecutor(1)
        other.submit(first.__enter__).result()
        with tinysweep.tuned({str(winners())!r}):
            other.submit(first.__exit__, None, None, None).result()
            x = Tensor([1.0] * 8).realize()
            assert ((x * 2).tolist()[0], (x + 2).tolist()[0]) == (102, 3)
        assert state() == before
    """,
        PATH="",
    )


def test_winners_join_the_queues_of_hcq2(winners):
    run_as_user(
        f"""if True:
        import tinysweep
        from tinygrad import Tensor, TinyJit
        with tinysweep.tuned({str(winners())!r}):
            step = TinyJit(lambda x: ((x + 1).contiguous() * 2).contiguous() + 1)
            assert [step(Tensor([float(n)] * 8)).tolist()[0] for n in range(4)] == [103, 105, 107, 109]
    """,
        HCQ2="1",
    )


def test_what_a_tinyjit_prunes_has_its_winners_too(winners):
    constant = given()
    step = TinyJit(lambda x: x + double(constant), prune=True)
    with tinysweep.tuned(winners()):
        assert [mark(step(given()) - given()) for _ in range(3)] == [100] * 3


def test_a_capture_inside_a_block_has_the_kernels_and_not_their_winners(winners):
    with tinysweep.tuned(winners()):
        assert marking("0").keys() == Winners.load(winners()).devices["cpu"].plain.keys()
        assert tinysweep.capture(double, given()).arrays["outside/0"].tolist() == (2 * VALUES).tolist()


def test_a_later_process_compiles_no_winner_again(winners, tmp_path):
    script = f"""if True:
        import tinysweep
        from tinygrad import Tensor
        from tinysweep.devices.cpu import compiler
        compiler.compile_library = {{}}
        with tinysweep.tuned({str(winners())!r}):
            assert (Tensor([1.0] * 8).realize() * 2).tolist()[0] == 102
    """
    for compiler in ("compiler.compile_library", "None"):
        run_as_user(script.format(compiler), XDG_CACHE_HOME=str(tmp_path / "cache"))


def test_winners_of_version_1_open_whole_and_deploy(tmp_path):
    """The sample is a real run's file. Its one winner is plain C, so any processor can stand in for its own."""
    sample = Path(__file__).parent.parent / "samples/winners_v1.json"
    stored = json.loads(sample.read_text())
    assert stored["version"] == 1
    assert holds(json.loads(Winners.load(sample).dumps()), stored | {"version": Winners.VERSION})
    stored["devices"]["cpu"] |= {"hardware": host.processor(), "limits": host.limits(1).model_dump()}
    (tmp_path / "winners.json").write_text(json.dumps(stored))
    a, b = np.random.default_rng(0).standard_normal((2, 16, 16), np.float32)
    with tinysweep.tuned(tmp_path) as applied:
        found = (Tensor(a).realize() @ Tensor(b).realize()).relu().numpy()
    assert (applied.hits, applied.misses) == (1, 0)
    np.testing.assert_allclose(found, (a @ b).clip(0), atol=1e-5)


def test_other_arithmetic_needs_opting_in(winners):
    path = winners(relaxed=marking("7"))
    for relaxed, expected in ((False, 100), (True, 7)):
        with tinysweep.tuned(path, relaxed=relaxed):
            assert mark(double(given())) == expected


def test_variables_that_were_not_swept_are_a_miss(winners):
    n, m = Variable("n", 1, 8).bind(8), Variable("m", 1, 2).bind(2)
    with pytest.warns(UserWarning, match="a variable from 1 to 8"), tinysweep.tuned(winners()):
        double(given()[:n]).realize()
    with pytest.warns(UserWarning, match="it has several variables"), tinysweep.tuned(winners()):
        double(given().reshape(1, 8).expand(2, 8)[:m, :n]).realize()


def test_a_slice_that_is_not_aligned_is_a_miss(winners):
    long = Tensor(np.arange(16, dtype=np.float32)).realize()
    # tinygrad's own vector loads would fault on it too.
    with pytest.warns(UserWarning, match="not aligned"), tinysweep.tuned(winners()), Context(NOOPT=1):
        assert mark(double(long[1:9].contiguous()), 1) == 0


def test_a_block_without_hits_warns_and_its_misses_tell_weights_from_the_model(winners):
    weight, x = Tensor.ones(3, 5).contiguous(), Tensor(np.ones((2, 3), np.float32)).realize()
    with pytest.warns(UserWarning, match="no winner.*r_2_5_3") as warned, tinysweep.tuned(winners()) as applied:
        assert [(x @ weight).tolist() for _ in range(2)] == [[[3] * 5] * 2] * 2
    assert [each.filename for each in warned] == [__file__]
    assert [(miss.name, miss.once) for miss in applied.missed] == [("E_3_5", True), *[("r_2_5_3", False)] * 2]
    assert [("shapes" in miss.reason, "once" in miss.reason) for miss in applied.missed[:2]] == [(1, 1), (1, 0)]


def test_a_kernel_that_a_tinyjit_replays_did_not_run_once(winners):
    step = TinyJit(lambda x: x + 1)
    step(given())
    with pytest.warns(UserWarning, match="no winner"), tinysweep.tuned(winners()) as applied:
        step(given()), step(given())
    assert [miss.once for miss in applied.missed] == [False]


def test_a_block_that_realises_nothing_warns(winners):
    with pytest.warns(UserWarning, match="realise the outputs"), tinysweep.tuned(winners()):
        double(given())


@pytest.mark.filterwarnings("error")
def test_a_block_that_only_replays_winners_does_not_warn(winners):
    step, path = TinyJit(double), winners()
    for _ in range(3):
        with tinysweep.tuned(path) as applied:
            assert mark(step(given())) == 100
    assert applied.hits == 0


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"hardware": "POWER9", "limits": Limits(language="c", arch="ppc64le")}, {}, "other hardware, POWER9, and"),
        ({}, {"threads": 0}, "threads should be a whole number from 1"),
        ({"tinygrad": "0.9.0"}, {}, r"tinygrad 0\.9\.0, and this is tinygrad"),
        ({"definition": {"target": "CUDA"}}, {}, "default device is CPU"),
        ({"limits": host.limits(2).model_copy(update={"vector_bytes": 128})}, {}, "1024-bit vectors"),
        ({}, {"device": "cpuu"}, "did you mean 'cpu'"),
    ],
)
def test_winners_that_do_not_suit_are_refused_with_the_reason(winners, changes, options, message):
    with pytest.raises(UserError, match=message), tinysweep.tuned(winners(**changes), **options):
        pass


def test_a_file_of_another_version_or_an_empty_folder_is_refused(winners, tmp_path):
    with pytest.raises(UserError, match="holds no winners"), tinysweep.tuned(tmp_path):
        pass
    path = winners()
    path.write_text(path.read_text().replace(f'"version":{Winners.VERSION}', '"version":99'))
    with pytest.raises(UserError, match="version 99"), tinysweep.tuned(path):
        pass


def test_the_file_alone_is_enough_without_clang_snakemake_or_pandas_and_after_a_fork(winners):
    script = f"""if True:
        import os, sys, tinysweep
        from tinygrad import Tensor
        with tinysweep.tuned({str(winners())!r}):
            x = Tensor([1.0] * 8).realize()
            assert ((x * 2).tolist()[0], (x + 2).tolist()[0]) == (102, 3)
            if not os.fork():
                os._exit(int((x * 2).tolist()[0]))
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 102
        assert not {{"snakemake", "pandas"}} & set(sys.modules)
    """
    run_as_user(script, PATH="")


def run_as_user(script, **variables):
    env = {**os.environ, "DEV": "CPU", "CACHELEVEL": "0", "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    subprocess.run([sys.executable, "-c", script], env=env, check=True, timeout=120)


@pytest.mark.skipif(host.all_threads() < 2, reason="one processor")
def test_a_helper_that_does_not_run_does_not_hold_up_a_winner(winners):
    source = "int pause(void); volatile int stopped; void stop(int signal) { for (stopped = 1;;) pause(); }"
    run_as_user(f"""if True:
        import ctypes, os, signal, time, tinysweep
        from tinygrad import Tensor
        from tinysweep.devices.cpu.compiler import compile_library
        from tinysweep.devices.shared_library import SharedLibrary
        libc, own = ctypes.CDLL(None), SharedLibrary(compile_library({source!r}, None), keep=True).symbols
        with tinysweep.tuned({str(winners())!r}):
            x = Tensor([1.0] * 8).realize()
            assert (x * 2).tolist()[0] == 102
            libc.signal(signal.SIGUSR1, own.stop)
            libc.tgkill(os.getpid(), max(map(int, os.listdir("/proc/self/task"))), signal.SIGUSR1)
            while not ctypes.c_int.in_dll(own, "stopped").value:
                time.sleep(0.001)
            assert (x * 2).tolist()[0] == 102
    """)

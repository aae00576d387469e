"""References that are computed side by side are those that one process computes."""

import multiprocessing
import os
import signal

import numpy as np
import pytest

from tinysweep.core.errors import UserError
from tinysweep.graph import forks
from tinysweep.measure.verify.comparison import Accuracy, Wrong

LARGE = forks.WORTH_A_FORK


def test_only_large_work_that_finds_a_core_and_memory_is_forked():
    here, gate = os.getpid(), multiprocessing.Event()
    assert forks.aside(os.getpid, LARGE)() == here
    with forks.sharing(2, 16e9):
        assert forks.aside(os.getpid, LARGE - 1)() == forks.aside(os.getpid, 1000 * LARGE)() == here
        held = [forks.aside(lambda: gate.wait(60) and os.getpid(), LARGE) for _ in range(2)]
        third = forks.aside(os.getpid, LARGE)()
        gate.set()
        assert (third, len({here, *(wait() for wait in held)})) == (here, 3)
        assert forks.aside(os.getpid, LARGE)() != here
    with forks.sharing(2, forks.BASE_BYTES + forks.ELEMENT_BYTES * LARGE + 1e6):  # this process has taken the rest
        assert forks.aside(os.getpid, LARGE)() == here


def test_large_work_leaves_memory_for_the_blocks_that_fill_the_other_cores():
    here, held = os.getpid(), round(40 * forks.BASE_BYTES / forks.ELEMENT_BYTES)
    with forks.sharing(40, 60 * forks.BASE_BYTES):
        assert forks.aside(os.getpid, held)() == here != forks.aside(os.getpid, held, held=0)()


def test_a_fork_sees_the_arrays_as_they_stood():
    data, gate = np.ones(4), multiprocessing.Event()
    with forks.sharing(2, 16e9):
        wait = forks.aside(lambda: gate.wait(60) and data.sum(), LARGE)
        data[:] = 0
        gate.set()
        assert wait() == 4


def test_a_fork_s_error_or_loss_reaches_its_parent():
    def wrong():
        raise Wrong("off", Accuracy(1, 2))

    with forks.sharing(2, 16e9):
        with pytest.raises(Wrong, match="off") as raised:
            forks.aside(wrong, LARGE)()
        assert raised.value.accuracy == (1, 2)
        with pytest.raises(UserError, match="was lost: Killed"):
            forks.aside(lambda: os.kill(os.getpid(), signal.SIGKILL), LARGE)()

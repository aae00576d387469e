"""Times several contenders in turn, round after round, so that drift and noise fall on all of them alike.

A contender whose launch outlasts both a sample and three times the fastest stops at 6 samples, or at 3 from 0.2 s.
"""

import random
import time
from collections.abc import Mapping
from math import ceil

from tinysweep.core.stats import FEW_SAMPLES
from tinysweep.devices.launcher import Launcher
from tinysweep.measure.timing.sampling import FAR_BEHIND, LONG_US, SLOW_US, Sampler, StoppingRule
from tinysweep.measure.workers.worker import announce

WARM_UP_BELOW_US = 5e4  # a longer launch warms itself
WARM_UP_SAMPLES = 3  # ONNX Runtime takes this long to reach its speed after its threads have slept


def interleave(launcher: Launcher, contenders: Mapping[object, Sampler], rule: StoppingRule) -> bool:
    """Fills each sampler, and says whether the device was throttled meanwhile. Slow ones keep their single sample."""
    launch_us = {}
    for name, sampler in contenders.items():
        if not sampler.samples:
            announce(name)
            launcher.settle()
            if (first_us := sampler.once()) >= SLOW_US:
                sampler.samples.append(first_us)
            else:
                launch_us[name] = sampler.calibrate(rule, first_us)
    order, shuffle = list(launch_us), random.Random(0).shuffle
    started, throttled = time.monotonic(), False
    behind_us = max(rule.sample_us, FAR_BEHIND * min(launch_us.values(), default=0))

    def is_done(name: object) -> bool:
        """Each launch of one that is far behind takes time from those that matter."""
        few = FEW_SAMPLES // 2 if launch_us[name] >= LONG_US else FEW_SAMPLES
        enough = launch_us[name] > behind_us and len(contenders[name].samples) >= few
        return enough or contenders[name].is_done(rule, started)

    rounds = 0
    while not all(map(is_done, order)):
        shuffle(order)
        rounds += 1
        for name in order:
            sampler = contenders[name]
            is_ahead = len(sampler.samples) >= rounds
            if is_ahead or (launch_us[name] >= min(behind_us, WARM_UP_BELOW_US) and is_done(name)):
                continue
            announce(name)
            launcher.settle()
            # An eviction warms the device as well, and each launch from a cold cache costs one.
            if launch_us[name] < WARM_UP_BELOW_US and (sampler.cache == "warm" or sampler.wakes_slowly):
                samples = WARM_UP_SAMPLES if sampler.wakes_slowly else 1
                for _ in range(ceil(samples * rule.sample_us / max(launch_us[name], rule.sample_us))):
                    sampler.once()
            sampler.samples += [sampler.once() for _ in range(rule.peer_turn if sampler.wakes_slowly else 1)]
        throttled = throttled or launcher.throttled()
    announce(None)
    return throttled

"""An ablation's line-ups run whole, each replayed and each launched from Python, checked and interleaved."""

from pathlib import Path

from tinysweep.core.records import DEFAULT, Cache, Measurement
from tinysweep.devices.launcher import Launcher
from tinysweep.measure.timing.checked import Watched, rejection
from tinysweep.measure.timing.finalists import STOCK
from tinysweep.measure.timing.loaded_model import load_model
from tinysweep.measure.timing.rounds import interleave
from tinysweep.measure.timing.sampling import SLOW_US, Sampler, StoppingRule
from tinysweep.measure.timing.whole import LineUps, bind, set_up
from tinysweep.measure.verify.buffers import Loaded
from tinysweep.measure.verify.comparison import Wrong
from tinysweep.measure.workers.worker import announce

REPLAYED = ", replayed"  # ends the name of a line-up's other row


def run_ablation(
    launcher: Launcher, orders: LineUps, model: Path, cases: Path, cache: Cache, rule: StoppingRule
) -> dict[object, Measurement]:
    """By the line-ups' names, and STOCK where it is not DEFAULT. A device with no replay has only those rows."""
    loaded_model, modules = load_model(launcher, orders.schedule, model, cases), dict[str, Loaded]()
    rows, contenders = dict(orders.lost), dict[object, Sampler]()
    for name, line_up in orders.line_ups.items():
        if name in rows:
            continue
        announce(name)
        steps = bind(loaded_model, line_up, orders.binaries, modules)
        calls = [call for loaded, buffers in steps for call in loaded.calls(buffers)]
        batches = {name: launcher.batch(calls)}
        if name == DEFAULT and launcher.limits.units > 1 and (serial := launcher.stock_batch(calls)):
            batches[STOCK] = serial
        for key, batch in list(batches.items()):
            if singly := batch.one_by_one():
                batches |= {key: singly, key + REPLAYED: batch}
        for key in (key for key in batches if key not in rows):
            launched = contenders.get(key.removesuffix(REPLAYED))
            if launched and launched.samples and name != list(orders.line_ups)[-1]:
                continue  # a run of seconds gains nothing from replay, and would take as long again
            announce(key)
            watched = Watched(batches[key], len(calls) * launcher.limits.units)
            fields = {"launches": len(calls), **set_up(loaded_model, steps)}
            first_us, reset = watched.time(), loaded_model.reset if loaded_model.state else None
            try:
                rows[key] = Measurement(config=key, status="ok").model_copy(update=fields | loaded_model.check())
            except Wrong as wrong:
                rows[key] = rejection(key, wrong)
            else:
                contenders[key] = Sampler(watched, cache, reset, samples=[first_us] * (first_us >= SLOW_US))
    throttled = interleave(launcher, contenders, rule)
    return rows | {key: rows[key].model_copy(update=each.fields(throttled, 0)) for key, each in contenders.items()}

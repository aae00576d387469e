"""`tinysweep thneed save | run | tune | info`."""

import argparse
import io
from collections.abc import Sequence
from math import isfinite
from pathlib import Path

import numpy as np

from tinysweep import thneed
from tinysweep.cli.selection import add_config_options
from tinysweep.core.errors import trying_to
from tinysweep.core.files import write_atomically
from tinysweep.graph.bounded import Array
from tinysweep.graph.npz import read_arrays
from tinysweep.thneed.listing import describe_play, describe_tuning


def seconds(text: str) -> float:
    if not isfinite(value := float(text)) or value <= 0:
        raise ValueError
    return value


def _parser() -> argparse.ArgumentParser:
    about = "Recorded OpenCL runs. A thneed file holds code: play only those that you trust."
    parser = argparse.ArgumentParser("tinysweep thneed", description=about)
    verbs = parser.add_subparsers(dest="verb", required=True)
    save = verbs.add_parser("save", help="record a workload, with its winners if it has been swept")
    save.add_argument("workload", help="its name in the config, or a model's file as `tinysweep run` takes it")
    save.add_argument("--device", help="an OpenCL device of the config (default: the first in `devices`, or cl)")
    add_config_options(save)
    save.add_argument("--defaults", action="store_true", help="record tinygrad's default kernels, not the winners")
    run = verbs.add_parser("run", help="play a file")
    run.add_argument("--outputs", type=Path, help="an .npz file to write, with arr_0, arr_1, ...")
    run.add_argument("--profile", action="store_true", help="play it a second time, and list each kernel's time")
    tune = verbs.add_parser("tune", help="search each launch's local size")
    tune.add_argument("--seconds", type=seconds, default=5, help="for each distinct launch (default 5)")
    for verb in (run, tune, verbs.add_parser("info", help="list a file's contents")):
        verb.add_argument("file", type=Path)
    for verb in (save, tune):
        verb.add_argument("-o", "--output", type=Path, required=True, help="the file to write")
    for verb in (run, tune):
        verb.add_argument("--inputs", type=Path, help="an .npz file with an array for each input's name")
        verb.add_argument("--platform", help="a part of the OpenCL platform's name")
        verb.add_argument("--index", type=int, default=0, help="which OpenCL device, GPUs first (default 0)")
        verb.add_argument("--float32", action="store_true", help="for images whose precision the file leaves open")
        verb.add_argument("--from-source", action="store_true", help="pass over binaries where there is a source")
        verb.add_argument("--timeout", type=seconds, default=120, help="seconds for one build or launch (default 120)")
    return parser


def _write_arrays(path: Path, arrays: Sequence[Array]) -> None:
    np.savez(archive := io.BytesIO(), *arrays)
    with trying_to(f"write {path}"):
        write_atomically(path, archive.getvalue())


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    if options.verb == "info":
        print(thneed.info(options.file))
        return 0
    if options.verb == "save":
        selection = options.device, options.configfile, options.out, not options.defaults
        print(*thneed.save(options.workload, options.output, *selection), sep="\n")
        return 0
    setup = thneed.Setup(options.platform, options.index, options.float32, not options.from_source, options.timeout)
    inputs = read_arrays(options.inputs)
    if options.verb == "tune":
        print(describe_tuning(thneed.tune(options.file, options.output, inputs, setup, options.seconds)))
        return 0
    played = thneed.run(options.file, inputs, setup, warm=options.profile)
    if options.outputs:
        _write_arrays(options.outputs, played.outputs)
    print(describe_play(played, options.profile))
    return 0

"""The `tinysweep` command: one file per subcommand, each with `main(arguments)`, imported when it is used."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from tinysweep import __version__
from tinysweep.core.errors import UserError

COMMANDS = {
    "run": "tune a model, or run the config's experiment",
    "init": "write a short, commented config",
    "devices": "show what works here, and what to install for the rest",
    "kernels": "list a workload's kernels",
    "show": "show one kernel's ranking, and its winner's source and disassembly",
    "export": "write a tuned model as a C library",
    "generate": "continue a text with a tuned GGUF model",
    "compare": "compare two results folders",
    "merge": "make one results folder of several machines'",
    "thneed": "save, run, tune or list a recorded OpenCL run",
    "publish": "copy a run to results/published/",
}


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        lines = [f"  {name:<9} {text}" for name, text in COMMANDS.items()]
        print("usage: tinysweep COMMAND [--help] ...\n", *lines, sep="\n")
        return 0
    if command == "--version":
        print(f"tinysweep {__version__}")
        return 0
    try:
        if command not in COMMANDS:
            from tinysweep.config.section import nearest

            raise UserError(f"{command!r} is not a command: {nearest(command, list(COMMANDS))}")
        status: int = import_module(f"{__name__}.{command}").main(rest)
        sys.stdout.flush()
    except UserError as error:
        print(f"tinysweep: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`. Python flushes once more as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status

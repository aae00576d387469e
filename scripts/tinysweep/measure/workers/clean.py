"""The workers' server imports this first, since tinygrad and NumPy read their variables as they are imported."""

import gc
import os
import tempfile
from pathlib import Path

from tinysweep.bridge.environment import worker_environment
from tinysweep.config.devices import DeviceDef
from tinysweep.measure.workers.worker import use_environment

gc.disable()  # imports make next to no garbage; each worker enables it again
use_environment(worker_environment(DeviceDef(target="CPU"), Path(tempfile.gettempdir())))
# Snakemake waits for the job's output to close.
for _stream in (1, 2):
    os.dup2(os.open(os.devnull, os.O_WRONLY), _stream)

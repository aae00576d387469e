"""Reads a user's .npz file of inputs."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from tinysweep.core.errors import UserError
from tinysweep.graph.bounded import Array


def read_arrays(path: Path | None) -> dict[str, Array]:
    if path is None:
        return {}
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise UserError(f"{path} is not an .npz file of numbers: write it with numpy.savez") from None

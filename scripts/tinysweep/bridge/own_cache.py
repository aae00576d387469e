"""Lets tinygrad open a device in the user's own process where the home folder is read-only."""

import atexit
import os
import shutil
import sqlite3
import tempfile

from tinygrad.helpers import CACHELEVEL, diskcache_put


def avoid_unwritable_caches() -> None:
    """For the rest of the process, since they would fail again. tinygrad reports that as "no usable devices"."""
    try:
        diskcache_put("tinysweep", "writable", True)
    except (OSError, sqlite3.Error):
        CACHELEVEL.value, os.environ["CACHELEVEL"] = 0, "0"  # its compile workers read the variable
        if "POCL_CACHE_DIR" not in os.environ:
            os.environ["POCL_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="tinysweep-")
            atexit.register(shutil.rmtree, folder, ignore_errors=True)

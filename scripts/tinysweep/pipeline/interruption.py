"""Makes a signal to Snakemake alone stop its jobs too. Their journals let the next run carry on."""

import os
import signal
import threading
import time
from contextlib import suppress

import psutil

OWNER = "TINYSWEEP_OWNER"
POLL_S = 0.25
STOPS = (signal.SIGINT, signal.SIGTERM)


def claim_jobs() -> None:
    os.environ[OWNER] = f"{os.getpid()}@{os.uname().nodename}"


def stop_jobs_on_signals(stopped: threading.Event) -> None:
    """Snakemake would wait for a sweep to end, and then throw its result away."""

    def stop(*_: object) -> None:
        stopped.set()
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, ProcessLookupError):
                if os.getsid(child.pid) == os.getsid(0):  # a worker that died first would be blamed on its candidate
                    child.terminate()
        raise KeyboardInterrupt

    for each in STOPS:
        signal.signal(each, stop)


def follow_the_run() -> None:
    """For a job. It cleans up after the first signal, and ends if Snakemake is killed. Its workers follow it."""

    def stop(*_: object) -> None:
        for each in STOPS:
            signal.signal(each, signal.SIG_IGN)
        raise KeyboardInterrupt

    def watch() -> None:
        with suppress(psutil.Error):
            owner = psutil.Process(int(pid))
            while owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(POLL_S)
        os._exit(1)

    for each in STOPS:
        signal.signal(each, stop)
    pid, _, host = os.environ.get(OWNER, "").partition("@")
    if host == os.uname().nodename:
        threading.Thread(target=watch, daemon=True).start()

"""Failed jobs' messages, kept to be repeated at the end of the run: on a cluster, nobody sees a job's own output."""

from contextlib import suppress

from tinysweep.layout import Layout


def note_failure(layout: Layout, message: str) -> None:
    with suppress(OSError), layout.failures.open("a", encoding="utf-8") as failures:
        print(message, file=failures)

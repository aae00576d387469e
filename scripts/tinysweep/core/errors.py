"""The one kind of error that is shown to users as a message, without a traceback."""

import errno
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
LEAST_ROOM = 1 << 20
NO_ROOM_MESSAGE = "the disk is full: make room and run the same command again, and it will carry on from here"


class UserError(Exception):
    """Something that the user can put right. The message names the cause and, where it can, the fix."""


class Damaged(UserError):
    """A stored file that is cut short or garbled. One from a later release is not."""


@contextmanager
def trying_to(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot {action}: {error.strerror or 'it is not a plain file'}") from None


def installing(extras: Iterable[str]) -> str:
    """What follows "needs" in a message."""
    names = ",".join(sorted(set(extras)))
    return f"an extra: in tinysweep's checkout, run `pip install '.[{names}]'`"


def check_room() -> None:
    """A full disk makes compilers and drivers fail in many ways, and none of those is the cause to report."""
    if shutil.disk_usage(tempfile.gettempdir()).free < LEAST_ROOM:
        raise UserError(NO_ROOM_MESSAGE)

"""The one kind of error that is shown to users as a message, without a traceback."""

import errno

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
NO_ROOM_MESSAGE = "the disk is full: make room and run the same command again, and it will carry on from here"


class UserError(Exception):
    """Something that the user can put right. The message names the cause and, where it can, the fix."""

"""The one kind of error that is shown to users as a message, without a traceback."""


class UserError(Exception):
    """Something that the user can put right. The message names the cause and, where it can, the fix."""

"""Source text to binaries. Nothing here opens a device or keeps a cache."""


class CompileError(Exception):
    """The source does not build, or the binary does not load."""

"""One folder for each target: its identity, compiler, launcher and ceilings. Nothing here imports tinygrad."""


class CompileError(Exception):
    """The source does not build, or the binary does not load."""

"""A package, or the `kernels` that transformers may bring would hide it."""

"""A kernel's mathematics as plain data, and what NumPy alone can tell from it. Never imports tinygrad."""

"""What to run: one file per kind. They use only tinygrad's public Tensor API.

Each has `build(definition)`, or `convert(definition, device, path)` where its kernels have been scheduled already.
"""

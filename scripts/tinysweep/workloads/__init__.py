"""What to run: one file per kind, each with `build(definition)`. They use only tinygrad's public Tensor API."""

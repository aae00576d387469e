"""The only code that touches tinygrad's internals."""

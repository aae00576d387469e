"""The only code that touches tinygrad's internals, compilers and drivers."""

"""Tests of tinysweep.kernels. Under that name, transformers would take this folder for its own `kernels`."""

"""Puts winners in place of the kernels that tinygrad schedules."""

"""Find, prove and publish the fastest version of each kernel in a tinygrad model."""

__version__ = "0.1.0"

"""The kernel families for OpenCL devices. docs/opencl.md says what each one covers."""

from tinysweep.kernels.opencl import tiled

FAMILIES = (tiled.FAMILY,)

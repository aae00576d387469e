"""The kernel families for OpenCL devices.

There is one, `tiled`. It never splits a sum among work-groups, so a product with one row leaves most of a GPU idle.
"""

from tinysweep.kernels.opencl import tiled

FAMILIES = (tiled.FAMILY,)

"""The kernel families for NVIDIA GPUs. docs/kernels-cuda.md says what each one covers."""

from tinysweep.kernels.cuda import attention, direct, matvec, mma, planes, rows, split, strips, tiled, wgmma

# The specialists come first: where one applies it usually wins, and `tiled` takes everything.
FAMILIES = (matvec.FAMILY, direct.FAMILY, wgmma.FAMILY, mma.FAMILY, tiled.FAMILY, split.FAMILY)
FUSED = {"chain": (planes.FAMILY, strips.FAMILY), "rows": (rows.FAMILY,), "attention": attention.FAMILIES}

# The kernel library against the vendors' libraries: every built-in workload, and twenty shapes that it was not tuned on.
#   scripts/run --configfile scripts/benchmarks/library.yaml
out: results/library
workloads: all
strategies: [library]
workload_defs:
  unseen_shapes: {kind: python, path: unseen_shapes.py}

# Timings for the weights of the search's models, on a new kind of device or after a change to them.
#   scripts/run --configfile scripts/benchmarks/fit_search.yaml
#   .venv/bin/python scripts/benchmarks/fit_search.py results/fit_search cpu
out: results/fit_search
workloads: [training_shapes]
strategies: [search]
workload_defs:
  training_shapes: {kind: python, path: training_shapes.py}
strategy_defs:
  search: {seconds: 15}

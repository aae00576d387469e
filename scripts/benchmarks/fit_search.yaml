# Timings for the search's models, on a new kind of device or after a change to them. Fit, change the seed, and run it
# again into another `out`: a better model finds what the last one missed.
#   scripts/run --configfile scripts/benchmarks/fit_search.yaml
#   .venv/bin/python scripts/benchmarks/fit_search.py cpu results/fit_search
out: results/fit_search
workloads: [training_shapes]
strategies: [search]
workload_defs:
  training_shapes: {kind: python, path: training_shapes.py}
strategy_defs:
  search: {method: survey, seconds: 15}

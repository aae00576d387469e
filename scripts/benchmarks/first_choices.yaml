# The library's first choices against its swept winners, on thirty shapes that it was not tuned on.
#   scripts/run --configfile scripts/benchmarks/first_choices.yaml
#   .venv/bin/python scripts/benchmarks/first_choices.py results/first_choices
out: results/first_choices
workloads: [thirty_more]
strategies: [first, swept]
workload_defs:
  thirty_more: {kind: python, path: unseen_shapes.py, function: thirty_more}
strategy_defs:
  first: {kind: library, seconds: 0.001}  # the first candidate is always tried
  swept: {kind: library, seconds: 8}

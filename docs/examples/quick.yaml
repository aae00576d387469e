# A first figure in about a minute: scripts/run --configfile docs/examples/quick.yaml
out: results/quick
workloads: [matmul_512]
strategies: [hand_opts, search, library]
workload_defs:
  matmul_512: {kind: matmul, m: 512, n: 512, k: 512}
strategy_defs:
  search: {seconds: 5}
  library: {seconds: 5}

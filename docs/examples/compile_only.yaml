# Builds the matmul's candidates for two GPUs that need not be here. CUDA needs NVRTC: the `cuda` extra has it.
#   tinysweep run --configfile docs/examples/compile_only.yaml
out: results/compile_only
devices: [amd_compile, cuda_compile]
workloads: [matmul_4096]
strategies: [hand_opts, cuda_rules, library, assembly]
strategy_defs:
  library: {seconds: 10}
  assembly:
    kind: source
    path: matmul_gfx1100.s
    entry: matmul
    params: {UNROLL: [1, 8]}
    global_size: [32, 32, 1]
    local_size: [128, 1, 1]
    only: {targets: [AMD]}

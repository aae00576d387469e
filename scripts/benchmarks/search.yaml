# Our search against BEAM=2 run to its end: three seeds and a random baseline, each given BEAM's time on each kernel.
# It takes hours on a small CPU, and may be run in parts with `--config workloads=...`.
#   scripts/run --configfile scripts/benchmarks/search.yaml
#   .venv/bin/python scripts/benchmarks/search.py results/search
out: results/search
workloads:
  - fastvit_stage1
  - conv1x1_96_24
  - vec_mat_2048_512
  - llama_matvec_4096
  - conv1x1_256_28
  - conv3x3_s2
  - conv3x3_s2_pad
  - matmul_1024
  - softmax
  - layer_norm
  - attention
strategies: [beam2, seed0, seed1, seed2, random]
workload_defs:
  matmul_1024: {kind: matmul, m: 1024, n: 1024, k: 1024}
  softmax: {kind: python, path: transformer_parts.py, function: softmax}
  layer_norm: {kind: python, path: transformer_parts.py, function: layer_norm}
  attention: {kind: python, path: transformer_parts.py, function: attention}
strategy_defs:
  beam2: {seconds: 100000}
  seed0: {kind: search, seed: 0, as_long_as: beam2}
  seed1: {kind: search, seed: 1, as_long_as: beam2}
  seed2: {kind: search, seed: 2, as_long_as: beam2}
  random: {kind: search, method: random, as_long_as: beam2}

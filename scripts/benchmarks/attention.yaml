# Attention in float16 against PyTorch's back ends. Each has 32,768 queries, which fill any card.
#   scripts/run --configfile scripts/benchmarks/attention.yaml
out: results/attention
devices: [cuda]
strategies: [library]
workloads: [d64_512, d64_512_causal, d64_4096, d64_4096_causal, d128_512, d128_512_causal, d128_4096, d128_4096_causal]
workload_defs:
  d64_512: &short {kind: attention, batch: 8, heads: 8, length: 512, head_size: 64, dtype: float16}
  d64_512_causal: {<<: *short, causal: true}
  d128_512: {<<: *short, head_size: 128}
  d128_512_causal: {<<: *short, head_size: 128, causal: true}
  d64_4096: &long {kind: attention, heads: 8, length: 4096, head_size: 64, dtype: float16}
  d64_4096_causal: {<<: *long, causal: true}
  d128_4096: {<<: *long, head_size: 128}
  d128_4096_causal: {<<: *long, head_size: 128, causal: true}

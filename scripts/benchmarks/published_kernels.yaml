# The published FastViT stage, 4096 matmuls and six cases. BEAM has the time that it needs to finish.
#   scripts/run --configfile scripts/benchmarks/published_kernels.yaml
out: results/kernels
workloads:
  [fastvit_stage1, matmul_4096, matmul_4096_f16, conv1x1_96_24, vec_mat_2048_512, llama_matvec_4096, conv1x1_256_28,
   conv3x3_s2, conv3x3_s2_pad]
strategies: [hand_opts, beam2, library]
strategy_defs:
  beam2: {seconds: 600}
figures:
  formats: [png]

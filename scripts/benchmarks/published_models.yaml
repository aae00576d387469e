# The published whole models. They need the extras `models` and `openvino`, and on a CPU llama-bench.
#   scripts/run --configfile scripts/benchmarks/published_models.yaml
out: results/models
workloads:
  [minilm, bert_base_f16, bert_base_f16_b32, vit_b16_bf16, fastvit_t8, resnet50, resnet50_f16, llama_135m_f16, llama_1b_f16,
   llama_1b_q4]
strategies: [library]
budget: 60
workload_defs:
  llama_135m_f16: {only: {targets: [CPU]}}
  llama_1b_f16: {only: {targets: [CUDA]}}
  llama_1b_q4: {only: {targets: [CPU]}}  # PyTorch, the peer on a GPU, has no kernel for Q4_0
figures:
  formats: [png]

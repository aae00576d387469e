# Transformers against the runtimes that take them whole. The four public ones are downloaded from Hugging Face;
# without a network, name their `seeded_` twins in `workloads`.
#   scripts/run --configfile scripts/benchmarks/transformers.yaml
out: results/transformers
strategies: [library]
workloads: [minilm, bert_base_f16, bert_base_f16_b32, vit_b16_bf16, whisper_tiny, dinov2_small, t5_small, distilgpt2]
workload_defs:
  whisper_tiny: {kind: torch, path: public_models.py, function: whisper_tiny}
  dinov2_small: {kind: torch, path: public_models.py, function: dinov2_small}
  t5_small: {kind: torch, path: public_models.py, function: t5_small}
  distilgpt2: {kind: torch, path: public_models.py, function: distilgpt2}
  seeded_whisper_tiny: {kind: torch, path: public_models.py, function: seeded_whisper_tiny}
  seeded_dinov2_small: {kind: torch, path: public_models.py, function: seeded_dinov2_small}
  seeded_t5_small: {kind: torch, path: public_models.py, function: seeded_t5_small}
  seeded_distilgpt2: {kind: torch, path: public_models.py, function: seeded_distilgpt2}

# Transformers against the runtimes that take them whole. The public ones are downloaded from Hugging Face;
# without a network, name their `seeded_` twins in `workloads`.
#   scripts/run --configfile scripts/benchmarks/transformers.yaml
out: results/transformers
strategies: [library]
workloads:
  [minilm, bert_base_f16, bert_base_f16_b32, vit_b16_bf16, wav2vec2, detr, flan_t5_small, mpnet, swin, bart,
   seeded_beit, seeded_segformer]
workload_defs:
  wav2vec2: {kind: torch, path: public_models.py, function: wav2vec2}
  detr: {kind: torch, path: public_models.py, function: detr}
  flan_t5_small: {kind: torch, path: public_models.py, function: flan_t5_small}
  mpnet: {kind: torch, path: public_models.py, function: mpnet}
  swin: {kind: torch, path: public_models.py, function: swin}
  bart: {kind: torch, path: public_models.py, function: bart}
  seeded_wav2vec2: {kind: torch, path: public_models.py, function: seeded_wav2vec2}
  seeded_detr: {kind: torch, path: public_models.py, function: seeded_detr}
  seeded_flan_t5_small: {kind: torch, path: public_models.py, function: seeded_flan_t5_small}
  seeded_mpnet: {kind: torch, path: public_models.py, function: seeded_mpnet}
  seeded_swin: {kind: torch, path: public_models.py, function: seeded_swin}
  seeded_bart: {kind: torch, path: public_models.py, function: seeded_bart}
  seeded_beit: {kind: torch, path: public_models.py, function: seeded_beit}
  seeded_segformer: {kind: torch, path: public_models.py, function: seeded_segformer}

# yaml-language-server: $schema=config.schema.yaml
# The defaults. Your own --configfile needs only what it changes: lists replace these, and maps merge with them.
# docs/config.md lists every key.

# What runs.
out: results/local
devices: auto  # the CPU and each GPU that works here; or a list: [cpu, cuda]
workloads: [fastvit_stage1, matmul_4096]  # `all` is every one below that suits the device
strategies: [hand_opts, beam2, search, library]  # `default` is always measured
timing:
  timeout_s: 120  # one candidate's compile, or one launch
  cache: warm
figures:
  width: double

# What the names mean.
device_defs:
  cpu: {target: CPU, threads: all}
  cuda: {target: CUDA}
  cl: {target: CL}
  cl_image: {target: CL, image: true, half: true, no_locals: true, auto: false}  # as on a phone
  dsp_sim: {target: DSP, simulate: true, auto: false}  # under qemu: it counts instructions, and gives no times
  dsp: {target: DSP, auto: false}  # the hardware; untested
  amd_compile: {target: AMD, compile_only: true, arch: gfx1100, auto: false}  # candidates are built, and never run
  cuda_compile: {target: CUDA, compile_only: true, arch: sm_90, auto: false}

workload_defs:
  fastvit_stage1: {kind: fastvit, part: stage}
  fastvit_block: {kind: fastvit, part: block}
  matmul_4096: {kind: matmul, m: 4096, n: 4096, k: 4096, dtype: float32, rtol: 1.0e-5}
  matmul_4096_f16:
    {kind: matmul, m: 4096, n: 4096, k: 4096, dtype: float16, only: {targets: &gpus [CUDA, CL, AMD, NV, QCOM, HIP]}}
  mobilenet_blocked: {kind: mobilenet}  # uint8, with channels in blocks of 32, as the DSP's rules expect

  # Whole models with seeded weights, at 128 tokens. They need the extra `models`.
  minilm: {kind: torch, model: minilm}
  bert_base_f16: {kind: torch, model: bert_base, dtype: float16, only: {targets: *gpus}}
  bert_base_f16_b32: {kind: torch, model: bert_base, dtype: float16, batch: 32, only: {targets: *gpus}}
  vit_b16_bf16: {kind: torch, model: vit_b16, dtype: bfloat16, only: {targets: [CUDA, NV]}}
  fastvit_t8: {kind: torch, model: fastvit_t8}
  resnet50: {kind: torch, model: resnet50}
  resnet50_f16: {kind: torch, model: resnet50, dtype: float16, only: {targets: *gpus}}

  # Decoders with seeded weights, at 256 cached positions.
  llama_135m_f16: {kind: gguf, model: llama_135m, only: {targets: [CPU, CUDA]}}
  llama_1b_f16: {kind: gguf, model: llama_1b, only: {targets: [CPU, CUDA]}}
  llama_1b_q4: {kind: gguf, model: llama_1b, type: Q4_0, only: {targets: [CPU, CUDA]}}

  # The six cases. The first two are from openpilot, and the third from LLaMA.
  conv1x1_96_24: {kind: conv2d, input: [1, 96, 32, 64], weight: [24, 96, 1, 1], output_layout: nhwc}
  vec_mat_2048_512: {kind: matmul, m: 1, n: 512, k: 2048}
  llama_matvec_4096: {kind: matmul, m: 1, n: 4096, k: 4096, b_dtype: float16, transpose_b: true}
  # quoted_gflops are other people's figures, from tinygrad's test suite, which takes the Adreno 640's from
  # Romou (MobiCom 2022) and scales them to a downclocked 630. They have not been checked against that paper.
  conv1x1_256_28:
    kind: conv2d
    input: [1, 256, 28, 28]
    weight: [256, 256, 1, 1]
    output_layout: nhwc
    quoted_gflops: {Adreno 640: 260, Adreno 630 (scaled): 176.5, tinygrad on Adreno 630: 170}
  conv3x3_s2:
    kind: conv2d
    input: [1, 288, 36, 36]
    weight: [384, 288, 3, 3]
    stride: 2
    output_layout: nhwc
    quoted_gflops: {Adreno 640: 132, Adreno 630 (scaled): 90, tinygrad on Adreno 630: 74}
  conv3x3_s2_pad:
    kind: conv2d
    input: [1, 288, 36, 36]
    weight: [384, 288, 3, 3]
    stride: 2
    padding: 1
    output_layout: nhwc
    quoted_gflops: {tinygrad on Adreno 630: 146}

strategy_defs:
  hand_opts:
    kind: opts
    configs:
      no_opts: []
      tile16: &tile16 {opts: [UNROLL 0 16, LOCAL 1 16, LOCAL 0 16], only: {targets: *gpus}}
      tile16_up4: &tile16_up4
        {opts: [UNROLL 0 16, UPCAST 0 4, UPCAST 1 4, LOCAL 1 16, LOCAL 0 16], only: {targets: *gpus}}
      local16x8: {opts: [LOCAL 1 16, LOCAL 0 8, UPCAST 2 4, UPCAST 1 4, UPCAST 0 2], only: {targets: *gpus}}
      up4_local8x4: {opts: [UPCAST 1 4, UPCAST 0 4, LOCAL 1 8, LOCAL 0 4], only: {targets: *gpus}}
      tile16 staged: {<<: *tile16, stage_local: true}
      tile16_up4 staged: {<<: *tile16_up4, stage_local: true}
      tile4x16: {opts: [UPCAST 1 16, UPCAST 0 4, THREAD 0 all], only: {targets: [CPU]}}
      tile16x16: {opts: [UPCAST 1 16, UPCAST 0 16, THREAD 0 all], only: {targets: [CPU]}}
  cpu_rules: {kind: rules, shipped: cpu, only: {targets: [CPU]}}
  cuda_rules: {kind: rules, shipped: cuda, only: {targets: [CUDA, NV]}}
  dsp_rules: {kind: rules, shipped: dsp, only: {targets: [DSP]}}
  beam2: {kind: beam, width: 2, seconds: 8}  # for each distinct kernel. On a large one, BEAM needs minutes to finish
  search: {kind: search, seconds: 6, seed: 0}
  local_sizes: {kind: local_sizes, seconds: 5}  # a `no_locals` device gets it without being asked
  library: {kind: library, seconds: 20}

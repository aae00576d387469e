devices:
- cuda
workloads:
- minilm
- bert_base_f16_b32
- llama_1b_f16
strategies:
- default
- library
budget: 30.0
timing:
  timeout_s: 120.0
  cache: warm
  final_seconds: 1.0
  memory_gb: null
figures:
  width: double
  font: DejaVu Sans
  font_size: 8.0
  formats:
  - png
device_defs:
  cpu:
    target: CPU
    threads: null
    cc: null
    platform: null
    image: false
    half: false
    no_locals: false
    index: 0
    simulate: false
    compile_only: false
    arch: null
    auto: true
  cuda:
    target: CUDA
    threads: null
    cc: null
    platform: null
    image: false
    half: false
    no_locals: false
    index: 0
    simulate: false
    compile_only: false
    arch: null
    auto: true
  cl:
    target: CL
    threads: null
    cc: null
    platform: null
    image: false
    half: false
    no_locals: false
    index: 0
    simulate: false
    compile_only: false
    arch: null
    auto: true
  cl_image:
    target: CL
    threads: null
    cc: null
    platform: null
    image: true
    half: true
    no_locals: true
    index: 0
    simulate: false
    compile_only: false
    arch: null
    auto: false
  dsp_sim:
    target: DSP
    threads: null
    cc: null
    platform: null
    image: false
    half: false
    no_locals: false
    index: 0
    simulate: true
    compile_only: false
    arch: null
    auto: false
  dsp:
    target: DSP
    threads: null
    cc: null
    platform: null
    image: false
    half: false
    no_locals: false
    index: 0
    simulate: false
    compile_only: false
    arch: null
    auto: false
  amd_compile:
    target: AMD
    threads: null
    cc: null
    platform: null
    image: false
    half: false
    no_locals: false
    index: 0
    simulate: false
    compile_only: true
    arch: gfx1100
    auto: false
  cuda_compile:
    target: CUDA
    threads: null
    cc: null
    platform: null
    image: false
    half: false
    no_locals: false
    index: 0
    simulate: false
    compile_only: true
    arch: sm_90
    auto: false
workload_defs:
  fastvit_stage1:
    kernels: null
    only:
      devices: null
      targets: null
    rtol: null
    quoted_gflops: {}
    kind: fastvit
    part: stage
  fastvit_block:
    kernels: null
    only:
      devices: null
      targets: null
    rtol: null
    quoted_gflops: {}
    kind: fastvit
    part: block
  matmul_4096:
    kernels: null
    only:
      devices: null
      targets: null
    rtol: 1.0e-05
    quoted_gflops: {}
    kind: matmul
    m: 4096
    n: 4096
    k: 4096
    sizes: null
    batch: 1
    dtype: float32
    b_dtype: null
    transpose_a: false
    transpose_b: false
    size: null
  matmul_4096_f16:
    kernels: null
    only:
      devices: null
      targets:
      - CUDA
      - CL
      - AMD
      - NV
      - QCOM
      - HIP
    rtol: null
    quoted_gflops: {}
    kind: matmul
    m: 4096
    n: 4096
    k: 4096
    sizes: null
    batch: 1
    dtype: float16
    b_dtype: null
    transpose_a: false
    transpose_b: false
    size: null
  mobilenet_blocked:
    kernels: null
    only:
      devices: null
      targets: null
    rtol: null
    quoted_gflops: {}
    kind: mobilenet
  minilm:
    kernels: null
    only:
      devices: null
      targets: null
    rtol: null
    quoted_gflops: {}
    kind: torch
    path: null
    function: build
    files: []
    model: minilm
    dtype: float32
    batch: 1
  bert_base_f16:
    kernels: null
    only:
      devices: null
      targets:
      - CUDA
      - CL
      - AMD
      - NV
      - QCOM
      - HIP
    rtol: null
    quoted_gflops: {}
    kind: torch
    path: null
    function: build
    files: []
    model: bert_base
    dtype: float16
    batch: 1
  bert_base_f16_b32:
    kernels: null
    only:
      devices: null
      targets:
      - CUDA
      - CL
      - AMD
      - NV
      - QCOM
      - HIP
    rtol: null
    quoted_gflops: {}
    kind: torch
    path: null
    function: build
    files: []
    model: bert_base
    dtype: float16
    batch: 32
  vit_b16_bf16:
    kernels: null
    only:
      devices: null
      targets:
      - CUDA
      - NV
    rtol: null
    quoted_gflops: {}
    kind: torch
    path: null
    function: build
    files: []
    model: vit_b16
    dtype: bfloat16
    batch: 1
  fastvit_t8:
    kernels: null
    only:
      devices: null
      targets: null
    rtol: null
    quoted_gflops: {}
    kind: torch
    path: null
    function: build
    files: []
    model: fastvit_t8
    dtype: float32
    batch: 1
  resnet50:
    kernels: null
    only:
      devices: null
      targets: null
    rtol: null
    quoted_gflops: {}
    kind: torch
    path: null
    function: build
    files: []
    model: resnet50
    dtype: float32
    batch: 1
  resnet50_f16:
    kernels: null
    only:
      devices: null
      targets:
      - CUDA
      - CL
      - AMD
      - NV
      - QCOM
      - HIP
    rtol: null
    quoted_gflops: {}
    kind: torch
    path: null
    function: build
    files: []
    model: resnet50
    dtype: float16
    batch: 1
  llama_135m_f16:
    kernels: null
    only:
      devices: null
      targets:
      - CPU
    rtol: null
    quoted_gflops: {}
    kind: gguf
    path: null
    context: 1024
    model: llama_135m
    type: F16
    is_prompt: false
  llama_1b_f16:
    kernels: null
    only:
      devices: null
      targets:
      - CUDA
    rtol: null
    quoted_gflops: {}
    kind: gguf
    path: null
    context: 1024
    model: llama_1b
    type: F16
    is_prompt: false
  llama_1b_q4:
    kernels: null
    only:
      devices: null
      targets:
      - CPU
    rtol: null
    quoted_gflops: {}
    kind: gguf
    path: null
    context: 1024
    model: llama_1b
    type: Q4_0
    is_prompt: false
  conv1x1_96_24:
    kernels: null
    only:
      devices: null
      targets: null
    rtol: null
    quoted_gflops: {}
    kind: conv2d
    input:
    - 1
    - 96
    - 32
    - 64
    weight:
    - 24
    - 96
    - 1
    - 1
    stride:
    - 1
    - 1
    padding:
    - 0
    - 0
    dilation:
    - 1
    - 1
    groups: 1
    output_layout: nhwc
    dtype: float32
  vec_mat_2048_512:
    kernels: null
    only:
      devices: null
      targets: null
    rtol: null
    quoted_gflops: {}
    kind: matmul
    m: 1
    n: 512
    k: 2048
    sizes: null
    batch: 1
    dtype: float32
    b_dtype: null
    transpose_a: false
    transpose_b: false
    size: null
  llama_matvec_4096:
    kernels: null
    only:
      devices: null
      targets: null
    rtol: null
    quoted_gflops: {}
    kind: matmul
    m: 1
    n: 4096
    k: 4096
    sizes: null
    batch: 1
    dtype: float32
    b_dtype: float16
    transpose_a: false
    transpose_b: true
    size: null
  conv1x1_256_28:
    kernels: null
    only:
      devices: null
      targets: null
    rtol: null
    quoted_gflops:
      Adreno 640: 260.0
      Adreno 630 (scaled): 176.5
      tinygrad on Adreno 630: 170.0
    kind: conv2d
    input:
    - 1
    - 256
    - 28
    - 28
    weight:
    - 256
    - 256
    - 1
    - 1
    stride:
    - 1
    - 1
    padding:
    - 0
    - 0
    dilation:
    - 1
    - 1
    groups: 1
    output_layout: nhwc
    dtype: float32
  conv3x3_s2:
    kernels: null
    only:
      devices: null
      targets: null
    rtol: null
    quoted_gflops:
      Adreno 640: 132.0
      Adreno 630 (scaled): 90.0
      tinygrad on Adreno 630: 74.0
    kind: conv2d
    input:
    - 1
    - 288
    - 36
    - 36
    weight:
    - 384
    - 288
    - 3
    - 3
    stride:
    - 2
    - 2
    padding:
    - 0
    - 0
    dilation:
    - 1
    - 1
    groups: 1
    output_layout: nhwc
    dtype: float32
  conv3x3_s2_pad:
    kernels: null
    only:
      devices: null
      targets: null
    rtol: null
    quoted_gflops:
      tinygrad on Adreno 630: 146.0
    kind: conv2d
    input:
    - 1
    - 288
    - 36
    - 36
    weight:
    - 384
    - 288
    - 3
    - 3
    stride:
    - 2
    - 2
    padding:
    - 1
    - 1
    dilation:
    - 1
    - 1
    groups: 1
    output_layout: nhwc
    dtype: float32
strategy_defs:
  default:
    only:
      devices: null
      targets: null
      workloads: null
      kernels: null
    kind: default
  hand_opts:
    only:
      devices: null
      targets: null
      workloads: null
      kernels: null
    kind: opts
    configs:
      no_opts:
        opts: []
        stage_local: false
        only:
          devices: null
          targets: null
      tile16:
        opts:
        - UNROLL 0 16
        - LOCAL 1 16
        - LOCAL 0 16
        stage_local: false
        only:
          devices: null
          targets:
          - CUDA
          - CL
          - AMD
          - NV
          - QCOM
          - HIP
      tile16_up4:
        opts:
        - UNROLL 0 16
        - UPCAST 0 4
        - UPCAST 1 4
        - LOCAL 1 16
        - LOCAL 0 16
        stage_local: false
        only:
          devices: null
          targets:
          - CUDA
          - CL
          - AMD
          - NV
          - QCOM
          - HIP
      local16x8:
        opts:
        - LOCAL 1 16
        - LOCAL 0 8
        - UPCAST 2 4
        - UPCAST 1 4
        - UPCAST 0 2
        stage_local: false
        only:
          devices: null
          targets:
          - CUDA
          - CL
          - AMD
          - NV
          - QCOM
          - HIP
      up4_local8x4:
        opts:
        - UPCAST 1 4
        - UPCAST 0 4
        - LOCAL 1 8
        - LOCAL 0 4
        stage_local: false
        only:
          devices: null
          targets:
          - CUDA
          - CL
          - AMD
          - NV
          - QCOM
          - HIP
      tile16 staged:
        opts:
        - UNROLL 0 16
        - LOCAL 1 16
        - LOCAL 0 16
        stage_local: true
        only:
          devices: null
          targets:
          - CUDA
          - CL
          - AMD
          - NV
          - QCOM
          - HIP
      tile16_up4 staged:
        opts:
        - UNROLL 0 16
        - UPCAST 0 4
        - UPCAST 1 4
        - LOCAL 1 16
        - LOCAL 0 16
        stage_local: true
        only:
          devices: null
          targets:
          - CUDA
          - CL
          - AMD
          - NV
          - QCOM
          - HIP
      tile4x16:
        opts:
        - UPCAST 1 16
        - UPCAST 0 4
        - THREAD 0 all
        stage_local: false
        only:
          devices: null
          targets:
          - CPU
      tile16x16:
        opts:
        - UPCAST 1 16
        - UPCAST 0 16
        - THREAD 0 all
        stage_local: false
        only:
          devices: null
          targets:
          - CPU
    stage_local: false
  cpu_rules:
    only:
      devices: null
      targets:
      - CPU
      workloads: null
      kernels: null
    kind: rules
    path: null
    shipped: cpu
  cuda_rules:
    only:
      devices: null
      targets:
      - CUDA
      - NV
      workloads: null
      kernels: null
    kind: rules
    path: null
    shipped: cuda
  dsp_rules:
    only:
      devices: null
      targets:
      - DSP
      workloads: null
      kernels: null
    kind: rules
    path: null
    shipped: dsp
  beam2:
    only:
      devices: null
      targets: null
      workloads: null
      kernels: null
    seconds: 8.0
    total_seconds: null
    cap_seconds: null
    as_long_as: null
    kind: beam
    width: 2
  search:
    only:
      devices: null
      targets: null
      workloads: null
      kernels: null
    seconds: 6.0
    total_seconds: null
    cap_seconds: null
    as_long_as: null
    kind: search
    seed: 0
    method: guided
  local_sizes:
    only:
      devices: null
      targets: null
      workloads: null
      kernels: null
    seconds: 5.0
    total_seconds: null
    cap_seconds: null
    as_long_as: null
    kind: local_sizes
    opts: null
    local_size: null
  library:
    only:
      devices: null
      targets: null
      workloads: null
      kernels: null
    seconds: 20.0
    total_seconds: null
    cap_seconds: null
    as_long_as: null
    kind: library
    configs: null
    fuse: true

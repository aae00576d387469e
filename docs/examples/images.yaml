# FastViT's stage on buffers and on half images, with a hand-written image kernel for its first convolution.
out: results/images
devices: [cl, cl_image]
workloads: [fastvit_stage1]
strategies: [pointwise]
strategy_defs:
  pointwise:
    kind: source
    path: fastvit_image.cl
    entry: pointwise
    params: {POSITIONS: [2, 4, 8]}
    global_size: [1, 1, 32]
    local_size: [16, 64 / POSITIONS, 1]
    images: {0: [32, 1024], 1: [32, 4160], 2: [16, 264]}  # buffer: height and width
    only: {devices: [cl_image], workloads: [fastvit_stage1], kernels: [6]}  # kernels 0 to 5 lay out the images

# Vision models against the runtimes that take them whole.
#   scripts/run --configfile scripts/benchmarks/vision.yaml
out: results/vision
strategies: [library]
workloads: [fastvit_t8, resnet50, resnet50_f16, unet, mobilenet_v3, regnet_y, densenet]
workload_defs:
  unet: {kind: torch, path: vision_models.py, function: unet}
  mobilenet_v3: {kind: torch, path: vision_models.py, function: mobilenet_v3}
  regnet_y: {kind: torch, path: vision_models.py, function: regnet_y}
  densenet: {kind: torch, path: vision_models.py, function: densenet}

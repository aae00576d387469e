# Vision models against the runtimes that take them whole.
#   scripts/run --configfile scripts/benchmarks/vision.yaml
out: results/vision
strategies: [library]
workloads:
  [fastvit_t8, resnet50, resnet50_f16, unet, regnet_y, densenet, ghostnet, xception, inception_v3, rexnet,
   mobilenet_v3, resnext, vovnet, efficientnet_v2]
workload_defs:
  unet: {kind: torch, path: vision_models.py, function: unet}
  regnet_y: {kind: torch, path: vision_models.py, function: regnet_y}
  densenet: {kind: torch, path: vision_models.py, function: densenet}
  ghostnet: {kind: torch, path: vision_models.py, function: ghostnet}
  xception: {kind: torch, path: vision_models.py, function: xception}
  inception_v3: {kind: torch, path: vision_models.py, function: inception_v3}
  rexnet: {kind: torch, path: vision_models.py, function: rexnet}
  mobilenet_v3: {kind: torch, path: vision_models.py, function: mobilenet_v3}
  resnext: {kind: torch, path: vision_models.py, function: resnext}
  vovnet: {kind: torch, path: vision_models.py, function: vovnet}
  efficientnet_v2: {kind: torch, path: vision_models.py, function: efficientnet_v2}

# Run it with: tinysweep run --configfile tinysweep.yaml
# It needs only what differs from the defaults. `tinysweep devices` shows what works on this machine.

out: results/local
devices: auto  # or a list: [cpu, cuda]
workloads: [my_matmul]  # built in: fastvit_stage1, matmul_4096, ...; `all` is every one
strategies: [search, library]  # `default` is always measured; also hand_opts and beam2

workload_defs:
  my_matmul: {kind: matmul, m: 512, n: 512, k: 512, dtype: float32}
  # my_model: {kind: python, path: model.py, function: build}  # build() returns unrealised Tensors
  # my_net: {kind: onnx, path: net.onnx}

strategy_defs:
  search: {seconds: 10}  # for each distinct kernel
  library: {seconds: 10}

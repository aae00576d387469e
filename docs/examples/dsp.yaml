# No Opts, tinygrad's default, the DSP's rules, BEAM and the search, by their instructions under qemu.
#   tinysweep run --configfile docs/examples/dsp.yaml
out: results/dsp
devices: [dsp_sim]
workloads: [mobilenet_blocked]
strategies: [no_opts, dsp_rules, beam2, search]
strategy_defs:
  no_opts: {kind: opts, configs: {no_opts: []}}
  beam2: {seconds: 15}
  search: {seconds: 15}
